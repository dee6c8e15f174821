/* The relay from both sides: requests from the jail, then a form feed, then the provider's reply.
 * The provider is a thread on the loopback. */
#include "proxy/relay.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/thread.h"
#include "fuzz.h"
#include "proxy/http.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define SECRET "sk-secret"

static struct net_server server;
static struct net_relay relay = {.lock = PTHREAD_MUTEX_INITIALIZER, .placeholder = "placeholder"};
static pthread_mutex_t reply_lock = PTHREAD_MUTEX_INITIALIZER;
static struct buf reply;

static void check_request(const struct net_head *head)
{
    const char *rest = text_after(head->target, "/v1");
    assert(rest && !text_after(rest, "/files") && !streq(head->method, "DELETE"));
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->fields[i].name, "Authorization") == 0)
            assert(streq(head->fields[i].value, "Bearer " SECRET));
}

static void provide(void *context)
{
    for (;;) {
        CLEANUP(net_stream_close) struct net_stream stream = {accept(*(int *)context, NULL, NULL)};
        AUTO_HEAD head = {0};
        if (net_head_read(&stream, NET_REQUEST, 0, &head, NULL) < 0)
            continue;
        check_request(&head);
        pthread_mutex_lock(&reply_lock);
        net_send(stream.fd, reply.data, reply.len);
        pthread_mutex_unlock(&reply_lock);
        shutdown(stream.fd, SHUT_WR);
        while (net_stream_fill(&stream, 0) > 0)
            continue;
    }
}

static void start(void)
{
    static int listener;
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    assert(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 16) == 0);
    assert(getsockname(listener, (void *)&address, &(socklen_t){sizeof(address)}) == 0);
    assert(thread_start(provide, &listener) == 0);

    char folder[] = "/tmp/cordon-fuzz-XXXXXX";
    AUTO_FREE char *log = xasprintf("%s/log", mkdtemp(folder));
    assert(net_server_init(&server, NULL) == 0 && net_log_open(log, &server.log, NULL) == 0);
    fs_remove_tree(AT_FDCWD, folder, NULL);
    AUTO_FREE char *here = path_parent(__FILE__);
    AUTO_FREE char *rules = path_join(here, "../../data/relay.json");
    assert(json_read_file(AT_FDCWD, rules, 1 << 20, &server.inference, NULL) == 0);
    AUTO_FREE char *url = xasprintf("http://127.0.0.1:%d/v1", ntohs(address.sin_port));
    assert(url_parse(url, &relay.url));
    relay.inference = server.inference;
    relay.header = xstrdup("Authorization: Bearer " SECRET);
    relay.secret = xstrdup(SECRET);
}

struct jail_end {
    int fd;
    struct buf received;
};

static void *receive(void *context)
{
    struct jail_end *jail = context;
    while (fd_read_some(jail->fd, &jail->received, 1 << 16) > 0)
        continue;
    return NULL;
}

static void fuzz(const char *bytes, size_t len)
{
    const char *middle = memchr(bytes, '\f', len);
    if (!middle)
        return;
    if (!server.log)
        start();
    size_t request_len = (size_t)(middle - bytes);
    pthread_mutex_lock(&reply_lock);
    buf_truncate(&reply, 0);
    buf_add(&reply, middle + 1, len - request_len - 1);
    pthread_mutex_unlock(&reply_lock);

    /* An empty packet reads as the end of the requests, without looking like a client that left. */
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    for (int i = 0; i < 4; i++)
        send(ends[1], "", 0, 0);
    struct jail_end jail = {ends[1]};
    pthread_t receiver;
    assert(pthread_create(&receiver, NULL, receive, &jail) == 0);
    struct net_connection connection = {
        .server = &server, .service = &(struct net_service){.relay = &relay}, .client.fd = ends[0]};
    buf_add(&connection.client.pending, bytes, request_len);
    net_serve_relay(&connection);
    net_connection_set_idle(&connection, false);
    shutdown(ends[0], SHUT_WR);
    pthread_join(receiver, NULL);

    /* The relay does not unpack a reply, and may quote a request. */
    bool is_packed = false;
    for (size_t at = 0; at < reply.len; at++)
        is_packed |= strncasecmp(reply.data + at, "Content-Encoding", 16) == 0;
    if (!is_packed && !memmem(bytes, request_len, SECRET, strlen(SECRET)))
        assert(!memmem(buf_str(&jail.received), jail.received.len, SECRET, strlen(SECRET)));
    net_stream_close(&connection.client);
    close(jail.fd);
    buf_free(&jail.received);
}
