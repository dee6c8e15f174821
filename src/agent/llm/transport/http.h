/* HTTP for model servers: one connection that is kept between requests, a body that is handed over
 * as it arrives, and no redirects, since a key would go with them. */
#pragma once

#include "agent/llm/transport/endpoint.h"
#include "common/base/buf.h"
#include "common/base/strv.h"

#include <stdint.h>

struct llm_http;

struct llm_http_request {
    const char *url;
    const struct strv *headers;
    const struct buf *body; /* NULL: GET */
    int64_t idle_timeout_ms;
    /* Takes the body of a 2xx answer. Returns how long to wait for more; 0 stops. */
    int64_t (*receive)(void *data, const char *bytes, size_t len);
    bool (*cancelled)(void *data); /* may be NULL */
    void *data;
};

enum llm_http_end {
    LLM_HTTP_DONE,
    LLM_HTTP_STOPPED, /* by `receive` */
    LLM_HTTP_CANCELLED,
    LLM_HTTP_STALLED,
    LLM_HTTP_BROKEN,
    LLM_HTTP_UNREACHABLE,
    LLM_HTTP_UNUSABLE, /* TLS failed, or the peer does not speak HTTP */
};

struct llm_http_response {
    enum llm_http_end end;
    long status;            /* 0 if none came */
    char *cause;            /* libcurl's words, or NULL */
    char *location;         /* or NULL */
    int64_t retry_after_ms; /* -1 if not given */
    int should_retry;       /* x-should-retry: 1, 0, or -1 if not given */
    struct buf body;        /* the start of any answer but 2xx */
};

#define AUTO_RESPONSE CLEANUP(llm_http_response_free) struct llm_http_response

/* For requests to that server, through the user's proxy if one is set for it. */
int llm_http_new(const struct llm_endpoint *endpoint, struct llm_http **out, struct error *err);
void llm_http_send(struct llm_http *http, const struct llm_http_request *request,
                   struct llm_http_response *response);
void llm_http_response_free(struct llm_http_response *response);
void llm_http_free(struct llm_http *http);
