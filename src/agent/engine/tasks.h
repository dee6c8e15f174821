/* The tasks that a box has stored, whether conversations or one-shot runs. */
#pragma once

#include "agent/loop/task.h"

/* Adds their ids, the one last worked on first. */
void tasks_list(const struct box *box, struct strv *ids);
/* With a NULL id, the latest. */
int tasks_find(const struct box *box, const char *id, struct task *out, struct error *err);

typedef void tasks_viewer(void *context, const cJSON *event);

/* Lends the viewer the events of the last so many turns, or with 0 of all. */
int tasks_replay(const struct box *box, const struct task *task, int turns, tasks_viewer *viewer,
                 void *context, struct error *err);
