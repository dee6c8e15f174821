/* The end of a task: the box is left with the patch and no products, and the result is drawn up. */
#pragma once

#include "agent/loop/session.h"

/* `worked` is what the work returned, with `err` set if that is -1. Ends the session if need be,
 * saves the task and returns the "result" event. `err` stays set only for OUTCOME_ERROR. */
cJSON *finish_task(struct session *session, int worked, struct error *err);

/* Adds the commands that the user will want next. */
void finish_add_next(const struct session *session, cJSON *result);
