/* The jail's own loopback, made of the host's. A port that a command binds stands for one that the
 * kernel chooses, so jails meet neither each other nor the host's servers. A connection is made
 * only to a socket that is in this table and still listens.
 *
 * Docker's filter refuses pidfd_getfd(), so init makes each socket itself, and keeps a copy until
 * it is connected or listens. Everything here is under the broker's lock. */
#pragma once

#include "common/base/table.h"

#include <netinet/in.h>
#include <sys/types.h>
#include <sys/un.h>

struct broker;

union ports_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* IPv4 addresses are held in their mapped form. */
struct ports_place {
    struct in6_addr address;
    int port;
};

struct ports_socket {
    ino_t inode;
    int family;
    int fd;    /* init's copy, or -1 */
    int watch; /* once it listens: an epoll instance that does not keep it open; else -1 */
    union ports_address name; /* as the command bound it */
    socklen_t name_len;       /* 0 before that */
    int real_port;
    bool takes_ipv4; /* although it is for IPv6 */
    bool is_proxys;  /* cordon-net's, which serves nobody but the jail */
};

struct ports {
    struct ports_socket *sockets;
    size_t count;
    size_t next_sweep;    /* the count at which to look for sockets that have been closed */
    struct table callers; /* where connections to cordon-net come from, until it has asked */
};

/* Results are 0 or a negative errno. A socket is valid until the next addition. */

/* A TCP, Unix or netlink socket that can reach nothing yet. */
int ports_add(struct broker *broker, int family, int type, struct ports_socket **out);
struct ports_socket *ports_find(const struct ports *ports, ino_t inode);
void ports_remove(struct ports *ports, struct ports_socket *socket);

int ports_bind(struct ports *ports, struct ports_socket *socket, const union ports_address *name);
int ports_listen(struct ports *ports, struct ports_socket *socket, int backlog);
/* Turns the address that a command asked for into the one to connect to. */
int ports_route(struct ports *ports, struct ports_socket *socket, union ports_address *address);
socklen_t ports_length(int family);

/* Returns a channel for cordon-net, which a thread serves: see wire/ports.h. Sets errno. */
int ports_open_channel(struct broker *broker);
