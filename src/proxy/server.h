/* cordon-net's listeners and connections. Each connection has a thread, so that a slow lookup, dial
 * or peer holds up no other. A server and its listeners last as long as the process. */
#pragma once

#include "common/base/table.h"
#include "proxy/allowlist.h"
#include "proxy/inside.h"
#include "proxy/log.h"
#include "proxy/pump.h"
#include "proxy/stream.h"
#include "proxy/upstream.h"

enum { NET_CONNECTIONS_MAX = 2048 };

struct net_connection;

struct net_service {
    void (*serve)(struct net_connection *connection);
    const char *host; /* where its connections lead, if that is fixed */
    int port;
    struct net_relay *relay;
    struct resolver *resolver;
};

/* A ring, for insque() and remque(). */
struct net_link {
    struct net_link *next;
    struct net_link *previous;
};

struct net_connection {
    struct net_link link; /* first, so that a link is its connection */
    struct net_server *server;
    const struct net_service *service;
    struct net_stream client;
    bool idle;
};

struct net_server {
    cJSON *config;    /* services point into it */
    cJSON *inference; /* data/relay.json */
    struct net_inside inside;
    struct net_upstream upstream;
    struct net_log *log;
    struct net_allowlist allowlist;
    struct net_indexes *indexes;
    struct net_relay *relays;
    int epoll;

    pthread_mutex_t lock; /* for what follows */
    struct net_listener *listeners;
    size_t connections;
    size_t max_connections;
    struct net_link idle;    /* oldest first */
    struct table unresolved; /* names that only the user's proxy knows */
};

int net_server_init(struct net_server *server, struct error *err);

/* Serves a port in the jail, or on the host if `inside` is NULL. The service is copied, though not
 * what it points to. Returns -1 and sets errno. */
int net_server_listen(struct net_server *server, struct net_inside *inside,
                      const struct in6_addr *address, int port, const struct net_service *service);
/* Accepts connections for ever; `context` is the server. */
void net_server_run(void *context);

/* A connection is idle while a request is awaited. When there is no room for a new one, the one
 * that has been idle longest is ended. */
void net_connection_set_idle(struct net_connection *connection, bool idle);
