/* --allow @TOOL: asks the user's own package tool where it installs from, allows that, and points
 * the tool in the jail there. Functions that return `char *` give it to the caller. */
#pragma once

#include "host/egress/config/builder.h"

int mirror_allow(struct network_builder *builder, const char *tool, struct error *err);

/* The rest is for the tools' own files. */

int mirror_allow_pip(struct network_builder *builder, struct error *err);
int mirror_allow_uv(struct network_builder *builder, struct error *err);
int mirror_allow_yarn(struct network_builder *builder, struct error *err);
int mirror_allow_npm(struct network_builder *builder, struct error *err);
int mirror_allow_cargo(struct network_builder *builder, struct error *err);
int mirror_allow_maven(struct network_builder *builder, struct error *err);
int mirror_allow_go(struct network_builder *builder, struct error *err);

/* Runs a tool on the host, out of reach of the workspace's programs and settings. `env` holds more
 * variables, or is NULL. If `errors` is NULL, a status other than 0 is an error. The code is ENOENT
 * if the tool is missing. */
int mirror_ask(const struct network_builder *builder, const char *const *argv,
               const char *const *env, struct buf *output, struct buf *errors, struct error *err);
/* The same for a tool that prints JSON. */
int mirror_ask_json(const struct network_builder *builder, const char *const *argv,
                    const char *const *env, cJSON **out, struct error *err);

struct mirror {
    const char *url;
    const char *authorization; /* the header's value, or NULL; a login in the URL comes first */
    bool netrc;                /* the tool also takes logins from ~/.netrc */
    bool rewrite;              /* it follows links in the mirror's pages */
    const char *kind;          /* for proxy/indexes.c, or NULL */
    bool redirects;            /* to a shared host, which the relay then asks in the jail's place */
};

/* Allows a mirror, and returns its URL for the jail, which is a relay's if it needs a login.
 * `relayed` is then set, unless it is NULL. What is no HTTP URL comes back as it is. */
char *mirror_add(struct network_builder *builder, const struct mirror *mirror, bool *relayed);

/* USER:PASSWORD for a host from the text of a .netrc file, or NULL. */
char *mirror_netrc_login(const char *text, const char *host);
