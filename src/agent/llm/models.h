/* What is known about models by name: data/models.json, under what the server states, under
 * the user's own models.json. */
#pragma once

#include "agent/llm/formats/turn.h"
#include "common/base/json.h"

/* In the order in which they count. `own` may be NULL. */
struct llm_models {
    cJSON *own;    /* the user's file */
    cJSON *stated; /* what the server says of the chosen model, in the form of one entry */
    cJSON *shipped;
};

/* Borrowed from the `struct llm_models`; 0 or NULL where nothing is known. */
struct llm_facts {
    int64_t context_tokens;
    int64_t reply_tokens;
    bool printed_calls; /* the server cannot pass tools to this model */
    bool cache_marks;
    bool thinks_unasked;
    bool pictures;
    const char *thinking; /* "effort", "budget" or "none" */
    const cJSON *price;
    const cJSON *request; /* members to add to every request */
};

/* `providers` has a member for each name that the files may give as one. */
int llm_models_load(struct llm_models *models, const cJSON *providers, struct error *err);
void llm_models_free(struct llm_models *models);

const char *llm_models_default(const struct llm_models *models, const char *provider);
const char *llm_models_provider(const struct llm_models *models, const char *model);
struct llm_facts llm_models_facts(const struct llm_models *models, const char *model);
/* Whether a file has an entry for this very model, rather than a pattern that fits it. */
bool llm_models_lists(const struct llm_models *models, const char *model);

/* In US dollars; negative without a price or without counts. */
double llm_models_cost(const cJSON *price, const struct llm_counts *counts);
