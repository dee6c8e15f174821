/* Several tries at one task, each in a process and on a fork of its own. The forks are ordinary
 * boxes until one is chosen, so that neither a kill nor Ctrl-C loses their work. */
#pragma once

#include "agent/loop/session.h"

/* Takes a prepared session, and starts or resumes its task's attempts; `opening` is as for
 * loop_run(). It ends the session, with `err` set for OUTCOME_ERROR. If it chose an attempt, the
 * session has that one's work and *result is the "result" event. */
int attempts_run(struct session *session, const char *opening, cJSON **result, struct error *err);

/* Names the boxes that hold the task's attempts, if there are any. */
void attempts_report_boxes(struct report *report, const struct box *box, const struct task *task,
                           const char *whose);
