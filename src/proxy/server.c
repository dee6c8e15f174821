#include "proxy/server.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/thread.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <search.h>
#include <sys/epoll.h>
#include <sys/resource.h>

enum { SPARE_FDS = 128, LINGER_MS = 2000, OUT_OF_FDS_PAUSE_MS = 50, EVENTS_AT_ONCE = 16 };

struct net_listener {
    int fd;
    struct net_service service;
    struct net_inside *inside; /* NULL on the host */
    struct net_listener *next;
};

/* A connection needs two descriptors. */
static size_t raise_connection_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    rlim_t fds = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    rlim_t room = fds > SPARE_FDS + 2 ? (fds - SPARE_FDS) / 2 : 1;
    return room < NET_CONNECTIONS_MAX ? (size_t)room : NET_CONNECTIONS_MAX;
}

int net_server_init(struct net_server *server, struct error *err)
{
    pthread_mutex_init(&server->lock, NULL);
    server->idle = (struct net_link){&server->idle, &server->idle};
    server->max_connections = raise_connection_limit();
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    return server->epoll < 0 ? error_sys(err, "cannot make an epoll instance") : 0;
}

int net_server_listen(struct net_server *server, struct net_inside *inside,
                      const struct in6_addr *address, int port, const struct net_service *service)
{
    AUTO_FD fd = net_bind(inside, address, port, SOCK_STREAM);
    if (fd < 0)
        return -1;
    struct net_listener *listener = xmalloc(sizeof(*listener));
    *listener = (struct net_listener){fd, *service, inside};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = listener};
    if (epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event) < 0) {
        free(listener);
        return -1;
    }
    fd = -1;
    pthread_mutex_lock(&server->lock);
    listener->next = server->listeners;
    server->listeners = listener;
    pthread_mutex_unlock(&server->lock);
    return 0;
}

static void mark_idle(struct net_connection *connection, bool idle)
{
    if (idle && !connection->idle)
        insque(&connection->link, connection->server->idle.previous);
    else if (!idle && connection->idle)
        remque(&connection->link);
    connection->idle = idle;
}

void net_connection_set_idle(struct net_connection *connection, bool idle)
{
    pthread_mutex_lock(&connection->server->lock);
    mark_idle(connection, idle);
    pthread_mutex_unlock(&connection->server->lock);
}

static bool take_place(struct net_server *server)
{
    pthread_mutex_lock(&server->lock);
    bool room = server->connections < server->max_connections;
    if (!room && server->idle.next != &server->idle) {
        struct net_connection *oldest = (struct net_connection *)server->idle.next;
        shutdown(oldest->client.fd, SHUT_RDWR);
        mark_idle(oldest, false);
        room = true;
    }
    server->connections += room;
    pthread_mutex_unlock(&server->lock);
    return room;
}

static void end_connection(struct net_connection *connection)
{
    struct net_server *server = connection->server;
    pthread_mutex_lock(&server->lock);
    mark_idle(connection, false);
    server->connections--;
    pthread_mutex_unlock(&server->lock);
    net_stream_close(&connection->client);
    free(connection);
}

static void run_connection(void *context)
{
    struct net_connection *connection = context;
    connection->service->serve(connection);

    /* Closing with bytes unread sends a reset, which could overtake the last reply. */
    net_connection_set_idle(connection, true);
    shutdown(connection->client.fd, SHUT_WR);
    int64_t deadline = clock_deadline(LINGER_MS);
    while (net_stream_fill(&connection->client, deadline) > 0)
        buf_truncate(&connection->client.pending, 0);
    end_connection(connection);
}

static void accept_one(struct net_server *server, const struct net_listener *listener)
{
    AUTO_FD fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        poll(NULL, 0, OUT_OF_FDS_PAUSE_MS);
    if (fd < 0 || (listener->inside && !net_inside_made(listener->inside, fd)) ||
        !take_place(server))
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct net_connection *connection = xcalloc(1, sizeof(*connection));
    connection->server = server;
    connection->service = &listener->service;
    connection->client.fd = fd_take(&fd);
    if (thread_start(run_connection, connection) < 0)
        end_connection(connection);
}

void net_server_run(void *context)
{
    struct net_server *server = context;
    for (;;) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int count = epoll_wait(server->epoll, events, ARRAY_LEN(events), -1);
        for (int i = 0; i < count; i++)
            accept_one(server, events[i].data.ptr);
    }
}
