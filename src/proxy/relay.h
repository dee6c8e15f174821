/* The credential relay: plain HTTP on the jail's loopback, passed to one fixed server with the
 * user's key added. Nothing in a request can choose another server, and no redirect is followed. */
#pragma once

#include "proxy/server.h"

struct net_relay {
    int port;
    struct url url;          /* only paths below this one's are served */
    const char *header;      /* NAME: VALUE, or NULL */
    const char *secret;      /* the part of that to keep out of replies */
    const char *placeholder; /* what stands for it there */
    /* Set for a package mirror. Only GET and HEAD get the key, and only below this path or for a
     * package's file. The mirror's redirects to itself lead back here. */
    const char *mirror;
    bool rewrite; /* so do the links in its pages */
};

void net_serve_relay(struct net_connection *connection);

/* Whether a request's target stays below `base`, however the server decodes it. */
bool net_relay_covers(const char *base, const char *target);
