/* Which addresses lie on the user's own machine or network. IPv4 is held in its mapped form. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

enum net_scope { NET_PUBLIC, NET_LOOPBACK, NET_PRIVATE, NET_LINK_LOCAL, NET_RESERVED };

/* An IPv6 address that carries an IPv4 one has the scope of that. */
enum net_scope net_scope_of(const struct in6_addr *address);
/* "a private address" */
const char *net_scope_name(enum net_scope scope);

/* Whether one of this machine's interfaces has the address. If that cannot be told, it has. */
bool net_address_is_own(const struct in6_addr *address);
/* Whether a host, as policy_host() spells it, is "localhost" or a loopback address. */
bool net_host_is_loopback(const char *host);

union net_endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Returns the length to give to bind() or connect(). */
socklen_t net_endpoint_of(const struct in6_addr *address, int port, union net_endpoint *out);
/* False for a family other than IPv4 and IPv6. */
bool net_address_of(const struct sockaddr *endpoint, struct in6_addr *out);
