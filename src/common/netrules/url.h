/* URLs, taken apart without libcurl, which `cordon` itself does not load. */
#pragma once

#include "common/base/buf.h"

struct url {
    char *scheme; /* in lower case */
    char *login;  /* USER:PASSWORD, decoded; or NULL */
    char *host;   /* as policy_host() spells it */
    int port;     /* the scheme's own if none is written */
    char *path;   /* with the query; empty or starting with a slash */
};

#define AUTO_URL CLEANUP(url_free) struct url

/* Takes only a URL with a scheme, a host, and no space or control character. */
bool url_parse(const char *text, struct url *out);
void url_free(struct url *url);
bool url_is_http(const struct url *url);

/* Each gives its result to the caller. */

/* HOST[:PORT], without the scheme's own port. */
char *url_authority(const struct url *url);
/* SCHEME://HOST[:PORT] */
char *url_origin(const struct url *url);
/* Undoes %XX escapes, except %00. */
char *url_decode(const char *text, size_t len);
char *url_encode_base64(const char *bytes, size_t len);
/* USER:PASSWORD in base64, as Basic authentication sends it. */
char *url_encode_login(const char *login);
/* The reverse, skipping whatever is not base64. */
char *url_decode_login(const char *encoded);
