/* Several tries at one task, each in a process and on a fork of its own. */
#pragma once

#include "agent/session.h"

/* Takes a prepared session, and leaves it with the best attempt's work, task and outcome. Returns
 * the "result" event, or NULL if no attempt came to one. For OUTCOME_ERROR, `err` is set too. */
cJSON *attempts_run(struct session *session, struct error *err);
