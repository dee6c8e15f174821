/* What network_prepare() builds, part by part: changes to the plan, and config for cordon-net. */
#pragma once

#include "common/netrules/url.h"
#include "common/wire/plan.h"
#include "host/secrets/rules.h"

/* Where generated files appear in the jail. */
#define NETWORK_FILES "/run/cordon/net"

enum {
    /* Above the ports that the kernel hands out. Relays take the ones that follow. */
    NETWORK_PROXY_PORT = 61080,
    NETWORK_SETTINGS_MAX = 4 << 20, /* for a settings file of the user's */
};

struct network_builder {
    const struct policy *policy;
    const char *workspace;
    struct jail_plan *plan;
    cJSON *config;   /* see netrules/protocol.h */
    cJSON *logins;   /* {"relay", "source", "header", "secret"} of each that the host may renew */
    bool only_shown; /* no jail is going to start */
    struct strv secrets;   /* the keys that relays hold */
    struct strv arguments; /* that relays add to the guest's command line */
};

/* One of the arrays in the config, made when first needed. */
cJSON *network_builder_list(struct network_builder *builder, const char *name);

/* Orders a relay to a URL's server, and gives the caller the URL that stands for it in the jail.
 * `order` has the members other than "port" and "url", and is taken over. */
char *network_builder_relay(struct network_builder *builder, const struct url *url, cJSON *order);

/* Puts a read-only file into the jail, in place of any that the plan has there. */
void network_builder_file(struct network_builder *builder, const char *target, const char *text,
                          mode_t mode);
/* Whether the jail sees the host's own file at a path that is free of links. */
bool network_builder_shows(const struct network_builder *builder, const char *path);
/* Sets a variable, unless the policy gives it a value of its own or `value` is NULL. */
void network_builder_env(struct network_builder *builder, const char *name, const char *value);

/* Replaces "{workspace}" with its path, escaped as within a JSON or TOML string. The caller frees
 * the result. */
char *network_builder_fill_workspace(const struct network_builder *builder, const char *text);

/* Offers the jail and the relay a file of certificates that the user trusts, under a variable. */
void network_trust_file(struct network_builder *builder, const char *variable, const char *path);
/* The same for each of the usual variables that is set. */
void network_trust_environment(struct network_builder *builder);

/* Orders each of the policy's relays for which the user has a key or a server. */
int network_add_relays(struct network_builder *builder, struct error *err);
/* If the host has renewed one of `logins`, notes that and returns the message for cordon-net. */
cJSON *network_renew_login(const struct jail_plan *plan, cJSON *login);
