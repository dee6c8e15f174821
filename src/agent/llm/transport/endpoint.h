/* A server's base URL. */
#pragma once

#include "common/base/error.h"

struct llm_endpoint {
    char *base;     /* with any user and password, and no trailing slash */
    char *query;    /* or NULL */
    char *shown;    /* without user, password and query */
    char *password; /* or NULL */
    char *host;
    char *path;
    long port;
    bool tls;
    bool loopback;
};

#define AUTO_ENDPOINT CLEANUP(llm_endpoint_free) struct llm_endpoint

/* With `bare_port`, "host" and "host:port" are taken as well, as Ollama takes them. */
int llm_endpoint_parse(const char *text, long bare_port, struct llm_endpoint *out,
                       struct error *err);
/* The caller frees it. `query` may be NULL. */
char *llm_endpoint_url(const struct llm_endpoint *endpoint, const char *path, const char *query);
/* `form` with its "*" replaced by `name`, escaped for a URL. The caller frees it. */
char *llm_endpoint_fill(const char *form, const char *name);
void llm_endpoint_free(struct llm_endpoint *endpoint);
