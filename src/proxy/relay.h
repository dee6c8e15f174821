/* The credential relay: plain HTTP on the jail's loopback, passed to one fixed server with the
 * user's key added. Nothing in a request can choose another server, and no redirect is followed. */
#pragma once

#include "proxy/server.h"

struct net_relay {
    int port;
    struct url url;          /* only paths below this one's are served */
    pthread_mutex_t lock;    /* for the next two */
    char *header;            /* NAME: VALUE, or NULL */
    char *secret;            /* the part of that to keep out of replies */
    const char *placeholder; /* what stands for it there */
    const cJSON *routes;  /* {GLOB: PREFIX}: what goes before a path below the URL's that matches */
    const cJSON *headers; /* more lines of NAME: VALUE */
    const cJSON *header_secrets; /* the parts of those to keep out of replies */
    const cJSON *inference;      /* see requests.h */
    const cJSON *requests;       /* what else the user allows */
    /* Set for a package mirror. Only GET and HEAD get the key, and only below this path or for a
     * package's file. The mirror's redirects to itself lead back here. */
    const char *mirror;
    bool rewrite; /* so do the links in its pages */
    bool follow;  /* its redirects to other servers are followed here, without the key */
    struct net_relay *next;
};

void net_serve_relay(struct net_connection *connection);
/* Takes "header" and "secret" from a message, for the requests that begin from now on. */
void net_relay_set_key(struct net_relay *relay, const cJSON *message);
