/* The providers of data/providers.json, and which of them the settings and the environment mean. */
#pragma once

#include "agent/llm/llm.h"
#include "agent/llm/models.h"
#include "agent/llm/transport/endpoint.h"

/* Borrowed from that file's content. */
struct llm_provider {
    const char *name;
    const struct llm_format *format;
    const cJSON *facts;
};

/* `model` is NULL if nothing names one. The strings are borrowed, except `reason`. */
struct llm_choice {
    struct llm_provider provider;
    const char *model;
    const char *base_url;
    const cJSON *headers; /* those of the configuration, if they are for this server */
    char *reason;         /* NULL: nothing is set, so this holds only if the server is running */
    bool own_server;      /* `base_url` is the provider's own service */
};

int llm_provider_choose(const cJSON *known, const struct llm_settings *settings,
                        const struct llm_models *models, struct llm_choice *choice,
                        struct error *err);
/* Fails unless there is one of that name. */
int llm_provider_find(const cJSON *known, const char *name, struct llm_provider *out,
                      struct error *err);

/* The name of the first variable that is set among those listed under `key`, or NULL. */
const char *llm_first_variable(const cJSON *facts, const char *key);
/* The first entry of "services" that fits the URL and has `key`, or NULL. */
const cJSON *llm_find_service(const cJSON *known, const struct llm_endpoint *endpoint,
                              const char *key);
