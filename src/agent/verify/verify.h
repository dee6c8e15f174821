/* The verdict on the box's present state. Nothing that the model says enters into it. */
#pragma once

#include "agent/loop/session.h"

/* Sets the session's verdict and patch. The outcome is OUTCOME_FAILED or better. Returns how many
 * of the model's processes had to be ended. */
int verify_present(struct session *session, struct error *err);
