#include "proxy/resolver.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "common/base/thread.h"
#include "common/netrules/protocol.h"
#include "proxy/address.h"
#include "proxy/dial.h"
#include "proxy/dns.h"
#include "proxy/proxy.h"
#include "proxy/reader.h"

#include <poll.h>

struct resolver {
    struct net_server *server;
    int fd;
    pthread_mutex_t lock;
    struct table names; /* to their addresses */
};

static struct in6_addr numbered_address(size_t number)
{
    return (struct in6_addr){
        .s6_addr = {[10] = 0xff, 0xff, 127, 77, (uint8_t)(number >> 8), (uint8_t)number}};
}

static const struct in6_addr *assign_address(struct resolver *resolver, const char *name,
                                             const int *ports, size_t port_count)
{
    struct in6_addr *address = xmalloc(sizeof(*address));
    *address = numbered_address(resolver->names.len + 1);
    struct table_slot *slot = table_slot(&resolver->names, name, strlen(name));
    slot->value = address;
    struct net_server *server = resolver->server;
    for (size_t i = 0; i < port_count; i++) {
        struct net_service service = {net_serve_direct, slot->key, ports[i]};
        if (net_server_listen(server, &server->inside, address, ports[i], &service) < 0)
            net_log_add(server->log,
                        &(struct net_decision){"dns", name, ports[i], NET_FAILED,
                                               .reason = "cannot listen on that port inside"});
    }
    return address;
}

static enum net_dns_code resolve(struct resolver *resolver, const struct net_question *question,
                                 const struct in6_addr **address)
{
    struct net_server *server = resolver->server;
    const char *name = question->name;
    if (!name || text_ends_with(name, ".arpa"))
        return NET_DNS_NO_SUCH_NAME;
    int ports[NET_PORTS_MAX];
    size_t count = net_allowed_ports(&server->allowlist, name, ports);
    /* Such a name means the jail's own loopback (RFC 6761), which no rule has to open. */
    if (!count && text_ends_with(name, ".localhost")) {
        static const struct in6_addr loopback = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
        *address = question->wants_ipv4 ? &loopback : NULL;
        return NET_DNS_OK;
    }
    if (!count && question->wants_ipv4)
        net_refuse(server, (struct net_decision){"dns", name}, NULL);
    if (!count || !question->wants_ipv4)
        return count ? NET_DNS_OK : NET_DNS_NO_SUCH_NAME;
    *address = table_get(&resolver->names, name);
    if (!*address && resolver->names.len < NET_NAMES_MAX)
        *address = assign_address(resolver, name, ports, count);
    return *address ? NET_DNS_OK : NET_DNS_FAILED;
}

static bool answer(struct resolver *resolver, const char *packet, size_t len, struct buf *out)
{
    struct net_question question;
    if (!net_dns_parse(packet, len, &question))
        return false;
    const struct in6_addr *address = NULL;
    pthread_mutex_lock(&resolver->lock);
    enum net_dns_code code = resolve(resolver, &question, &address);
    pthread_mutex_unlock(&resolver->lock);
    net_dns_answer(packet, &question, code, address, out);
    free(question.name);
    return true;
}

static void answer_one(struct resolver *resolver)
{
    char packet[NET_DNS_MAX];
    union net_endpoint peer;
    socklen_t peer_len = sizeof(peer);
    AUTO_BUF reply = {0};
    ssize_t len = recvfrom(resolver->fd, packet, sizeof(packet), 0, &peer.any, &peer_len);
    if (len >= 0 && answer(resolver, packet, (size_t)len, &reply))
        sendto(resolver->fd, reply.data, reply.len, 0, &peer.any, peer_len);
}

/* Over TCP, each message follows its length in two bytes. */
static void serve_stream(struct net_connection *connection)
{
    struct net_stream *client = &connection->client;
    for (;;) {
        struct net_reader rest = {buf_str(&client->pending), client->pending.len, false};
        struct net_reader packet = net_read_sized(&rest, 2);
        if (rest.failed && net_stream_fill(client, clock_deadline(NET_HEAD_MS)) > 0)
            continue;
        AUTO_BUF reply = {0};
        buf_add(&reply, (char[2]){0}, 2);
        if (rest.failed || !answer(connection->service->resolver, packet.bytes, packet.len, &reply))
            return;
        memcpy(reply.data, &(uint16_t){htons((uint16_t)(reply.len - 2))}, 2);
        if (net_send(client->fd, reply.data, reply.len) < 0)
            return;
        buf_consume(&client->pending, 2 + packet.len);
    }
}

static void run_resolver(void *context)
{
    struct resolver *resolver = context;
    while (net_wait(resolver->fd, POLLIN, 0) == 0)
        answer_one(resolver);
}

int net_resolver_start(struct net_server *server, struct error *err)
{
    struct in6_addr address;
    policy_parse_address(NETWORK_RESOLVER, &address);
    struct resolver *resolver = xmalloc(sizeof(*resolver));
    *resolver = (struct resolver){server, -1, PTHREAD_MUTEX_INITIALIZER};
    /* A jail without a network namespace has no UDP. */
    const struct net_service service = {serve_stream, .resolver = resolver};
    if (server->inside.is_brokered
            ? net_server_listen(server, &server->inside, &address, 53, &service) == 0
            : (resolver->fd = net_bind(&server->inside, &address, 53, SOCK_DGRAM)) >= 0 &&
                  thread_start(run_resolver, resolver) == 0)
        return 0;
    fd_close(&resolver->fd);
    free(resolver);
    return error_sys(err, "cannot start the jail's resolver");
}
