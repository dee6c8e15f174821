/* A task in guided mode: each repair that a search finds goes into the box and gets its verdict. */
#pragma once

#include "agent/loop/budget.h"

/* Returns 0 with the session ended. */
int guide_run(struct budget *budget, const struct llm_listener *listener, struct error *err);
