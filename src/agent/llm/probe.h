/* Asking a server what it serves: its models, their limits and prices, and whether they take tools.
 * A server that does not answer these questions is still used. */
#pragma once

#include "agent/llm/client.h"

/* Chooses the model, if none is named yet, and puts what it learns in `models.stated`. Sets
 * `largest` if the server has a limit on the window. */
int llm_probe(struct llm *llm, int64_t *largest, struct error *err);
