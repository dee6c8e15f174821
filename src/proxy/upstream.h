/* The user's own proxy and certificates, and libcurl set up to use them. Any thread may use this.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"
#include "common/netrules/proxies.h"

#include <curl/curl.h>

struct net_upstream {
    struct net_proxies proxies;
    char *trust; /* a file of certificates, or NULL for the system's alone */
};

/* Reads the environment. `trust` lists files of certificates. */
int net_upstream_load(struct net_upstream *upstream, const struct strv *trust, struct error *err);
/* Adds the files and folders that libcurl will read later. */
void net_upstream_add_files(struct strv *files);

/* The proxy for a host, or NULL if it is dialled directly. */
const struct url *net_upstream_choose(const struct net_upstream *upstream, const char *host,
                                      int port, bool plain_http);

#define AUTO_CURL CLEANUP(net_curl_free) CURL
CURL *net_curl_new(void);
void net_curl_free(CURL **curl);
/* Resets a handle for a transfer from an HTTP or HTTPS URL that follows no redirect. */
void net_upstream_aim(const struct net_upstream *upstream, CURL *curl, const struct url *origin,
                      const char *path);

/* Each returns a non-blocking socket that carries plain bytes, even where the proxy speaks TLS: the
 * first to a host behind the proxy, the second to the proxy itself. */
int net_upstream_tunnel(const struct net_upstream *upstream, const struct url *proxy,
                        const char *host, int port, struct error *err);
int net_upstream_connect(const struct net_upstream *upstream, const struct url *proxy,
                         struct error *err);
