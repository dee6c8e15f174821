/* Connections on behalf of the jail. Each is a non-blocking socket, and is entered in the log.
 */
#pragma once

#include "proxy/server.h"

struct net_target {
    const char *via; /* for the log */
    const char *host;
    int port;
    /* It will carry one plain HTTP request, so an HTTP proxy of the user's needs no tunnel. */
    bool plain_http;
    /* Set if the socket leads to that proxy itself. */
    const struct url *proxy;
};

/* Checks the allowlist, only then looks the name up, and dials only addresses that it has checked.
 * A refusal is an error with code EACCES. */
int net_dial(struct net_server *server, struct net_target *target, struct error *err);

/* For a host that a mirror redirects to, which needs no rule but must pass the address guard. Sets
 * `pin` to the checked addresses in the form of CURLOPT_RESOLVE, unless the user's proxy will look
 * the name up. */
int net_check_redirect(struct net_server *server, const struct net_target *target, struct buf *pin,
                       struct error *err);

/* Dials a port that the user named, on the loopback of the jail or, with NULL, of the host. `host`
 * is one loopback address, or "localhost" for both. */
int net_dial_loopback(struct net_server *server, struct net_inside *inside,
                      const struct net_target *target);

/* Enters a refusal and sets the error that explains it. */
int net_refuse(struct net_server *server, struct net_decision decision, struct error *err);
