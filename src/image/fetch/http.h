/* One HTTP request, through its redirects and the failures that are worth another try. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"
#include "common/netrules/url.h"

#include <stdint.h>

struct http;

struct http_request {
    const char *url;
    const char *accept;        /* or NULL */
    const char *authorization; /* or NULL; it goes only to the origin of `url` */
    const char *form;          /* if set, the body of a POST */
    /* Gets each byte of a successful reply once, and may fail. After a break, only the rest is
     * asked for. */
    int (*take)(void *context, const char *bytes, size_t len, struct error *err);
    void *context;
};

struct http_reply {
    uint64_t taken; /* by `take`; fetching into the same reply again goes on from there */
    long status;
    char *challenge; /* the first WWW-Authenticate of the request's own origin, or NULL */
    char *digest;    /* Docker-Content-Digest, or NULL */
    struct buf said; /* the start of the body, unless it went to `take` */
};

#define AUTO_HTTP_REPLY CLEANUP(http_reply_free) struct http_reply

int http_open(struct http **out, struct error *err);
/* Fails only if there is no whole reply; the code is EPROTO if the server speaks no TLS. Plain HTTP
 * goes nowhere but to the loopback, and only a request that starts there gets there. */
int http_fetch(struct http *http, const struct http_request *request, struct http_reply *reply,
               struct error *err);
void http_reply_free(struct http_reply *reply);
void http_close(struct http *http);

/* Whether a server at `from` may send cordon on to `to`. */
bool http_may_lead(const struct url *from, const struct url *to);
bool http_is_loopback(const struct url *url);
