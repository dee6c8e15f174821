/* Sockets in the jail's network namespace. cordon-net stays in the host's, where it dials; a child
 * that has joined the jail's makes the sockets, which keep the namespace that they were made in.
 * For a jail without one, its init makes them: see wire/ports.h. */
#pragma once

#include "common/base/error.h"

#include <netinet/in.h>
#include <pthread.h>

struct net_inside {
    int channel;
    pthread_mutex_t lock;
    bool is_brokered;
};

/* Call it before there is a second thread, and before any key is read. */
int net_inside_start(struct net_inside *inside, int user_ns, int net_ns, struct error *err);

/* Each of these makes a non-blocking socket, on the host if `inside` is NULL; or gives -1 and
 * errno.
 */
int net_connect(struct net_inside *inside, const struct in6_addr *address, int port);
/* A stream socket also listens. */
int net_bind(struct net_inside *inside, const struct in6_addr *address, int port, int type);

/* Whether a connection to one of the jail's ports came from the jail. */
bool net_inside_made(struct net_inside *inside, int connection);

/* Gives the jail's loopback one more IPv4 address. Each needs a `number` of its own. */
int net_inside_add_address(struct net_inside *inside, const struct in6_addr *address,
                           size_t number);
