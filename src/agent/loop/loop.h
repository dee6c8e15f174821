/* Ask the model, carry out its calls, and again, until there is an outcome. */
#pragma once

#include "agent/loop/session.h"

/* Returns 0 with the session ended. `opening` is said first to a conversation that is resumed. */
int loop_run(struct session *session, const char *opening, struct error *err);
