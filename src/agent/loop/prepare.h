/* What comes before the model's first step: the set-up, finding the checks, and their first run. */
#pragma once

#include "agent/loop/session.h"

/* Ends the session if the set-up fails or no check can run. For a resumed task it does only what is
 * needed again. */
int prepare_task(struct session *session, struct error *err);

/* Gives the session's box what the set-up writes. A failure ends the session only if the task is
 * new. */
int prepare_set_up(struct session *session, struct error *err);
