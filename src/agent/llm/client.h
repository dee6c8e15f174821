/* The inside of a client: where it sends, with which key, and what it knows of the model. */
#pragma once

#include "agent/llm/llm.h"
#include "agent/llm/models.h"
#include "agent/llm/provider.h"
#include "agent/llm/transport/endpoint.h"
#include "agent/llm/transport/http.h"

enum { LLM_WINDOW_MIN = 512 };

struct llm {
    struct llm_info info;
    cJSON *known;  /* data/providers.json */
    cJSON *errors; /* data/model-errors.json */
    struct llm_provider provider;
    struct llm_endpoint endpoint;
    bool own_server; /* the provider's own service, rather than a copy of its API */
    char *model;
    char *reason;
    char *effort;
    double temperature; /* negative: not set */
    int64_t idle_timeout_ms;
    int64_t tries;
    unsigned quirks;
    struct llm_models models;
    struct llm_facts facts;

    const char *key_variable; /* NULL without a key */
    struct strv headers;
    struct strv secrets, unstored;
    struct llm_http *http;
    bool needs_cost;
    bool lacks_cost; /* the model has no price, and the server reports none */
    int uncached;    /* long prompts in a row of which nothing came from the cache */
    bool reached;    /* the server has answered at least once */
};

int llm_check_cost(const struct llm *llm, struct error *err);
/* A server's words, fit for one line of a message: short, and without the key. The caller frees
 * it. */
char *llm_quote(const struct llm *llm, const char *words);
