/* What comes before the model's first step: the set-up, finding the checks, and their first run. */
#pragma once

#include "agent/loop/session.h"

/* Ends the session if the set-up fails. For a resumed task it does only what is needed again. */
int prepare_task(struct session *session, struct error *err);

/* Runs the set-up in the session's box. A failure ends the session only if the task is new. */
int prepare_set_up(struct session *session, struct error *err);

/* Takes the checks from the nearest manifest, and says which they are. */
int prepare_detect_checks(struct session *session, struct error *err);
