/* The user's own proxy, as the usual variables name it. */
#pragma once

#include "common/base/error.h"
#include "common/netrules/url.h"

struct net_proxies {
    struct url urls[2]; /* for plain HTTP and for the rest; with no host where there is none */
    const char *no_proxy;
};

int net_proxies_load(struct net_proxies *proxies, struct error *err);
/* The proxy for a host other than loopback, or NULL if it is dialled directly. */
const struct url *net_proxies_choose(const struct net_proxies *proxies, const char *host, int port,
                                     bool plain_http);
/* Whether the value of NO_PROXY covers a host. */
bool net_no_proxy_covers(const char *list, const char *host, int port);
void net_proxies_free(struct net_proxies *proxies);
