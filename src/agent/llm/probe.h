/* Asking a server what it serves: its models, their window, and whether they take tools. A server
 * that does not answer these questions is still used. */
#pragma once

#include "common/base/error.h"

struct llm;

/* May choose the model, if none is named yet. */
int llm_probe(struct llm *llm, struct error *err);
