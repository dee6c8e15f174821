/* The providers, their variables, and which of them the settings and the environment mean. */
#pragma once

#include "agent/llm/llm.h"
#include "agent/llm/models.h"
#include "agent/llm/transport/endpoint.h"
#include "common/base/strv.h"

struct llm_provider {
    const char *name;
    const struct llm_format *format;
    const char *base_url;
    const char *url_variable;
    const char *model_variable;
    const char *key_variables[3]; /* ends in NULL */
    long bare_port;               /* for a base URL that is only a host */
};

/* `model` is NULL if nothing names one. The strings are borrowed, except `reason`. */
struct llm_choice {
    const struct llm_provider *provider;
    const char *model;
    const char *base_url;
    char *reason;    /* NULL: nothing is set, so this holds only if the server is running */
    bool own_server; /* `base_url` is the provider's own service */
};

int llm_provider_choose(const struct llm_settings *settings, const struct llm_models *models,
                        struct llm_choice *choice, struct error *err);

/* The variable that holds the key for this server, or NULL if none is set. `wanted` gets the one
 * that the server cannot do without, or NULL. */
const char *llm_provider_key_variable(const struct llm_provider *provider,
                                      const struct llm_endpoint *endpoint, const char **wanted);
/* Adds the name of every variable that may hold a key. */
void llm_provider_all_key_variables(struct strv *names);
