/* The hosts and addresses that a jail may reach. A list starts as {0}. Hosts are spelt as by
 * policy_host(), and nothing here looks a name up. */
#pragma once

#include "common/netrules/rule.h"

struct net_entry {
    struct policy_rule rule;
    /* The user's own tool named this host, so it may lie on their own network. */
    bool mirror;
};

struct net_allowlist {
    struct net_entry *entries;
    size_t count;
};

/* At most this many ports of one host are offered to programs that use no proxy. */
enum { NET_PORTS_MAX = 16 };

int net_allowlist_add(struct net_allowlist *list, const char *text, bool mirror, struct error *err);

bool net_allows_host(const struct net_allowlist *list, const char *host, int port);
/* Fills `ports` with those that the rules name for a host, and returns how many there are. */
size_t net_allowed_ports(const struct net_allowlist *list, const char *host,
                         int ports[NET_PORTS_MAX]);
/* Whether an allowed host may be dialled at an address. `own` says that this machine has it. */
bool net_allows_address(const struct net_allowlist *list, const char *host, int port,
                        const struct in6_addr *address, bool own);
