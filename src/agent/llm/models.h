/* What is known about models by name: data/models.json, under the user's own models.json. */
#pragma once

#include "agent/llm/formats/turn.h"
#include "common/base/json.h"

struct llm_models {
    cJSON *files[2]; /* the user's, which may be NULL, then the shipped one */
};

/* Borrowed from the `struct llm_models`; 0 or NULL where nothing is known. */
struct llm_facts {
    int64_t context_tokens;
    int64_t reply_tokens;
    bool printed_calls; /* the server cannot pass tools to this model */
    const cJSON *price;
    const cJSON *request; /* members to add to every request */
};

int llm_models_load(struct llm_models *models, struct error *err);
void llm_models_free(struct llm_models *models);

const char *llm_models_default(const struct llm_models *models, const char *provider);
const char *llm_models_provider(const struct llm_models *models, const char *model);
struct llm_facts llm_models_facts(const struct llm_models *models, const char *model);

/* In US dollars; negative without a price or without counts. */
double llm_models_cost(const cJSON *price, const struct llm_counts *counts);
