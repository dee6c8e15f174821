/* The headers of every request: the key, and whatever else the user's gateway wants. */
#pragma once

#include "agent/llm/client.h"

/* Fills `headers`, `secrets` and `key_variable`. `configured` is an object of strings, or NULL. */
int llm_set_headers(struct llm *llm, const cJSON *configured, struct error *err);
