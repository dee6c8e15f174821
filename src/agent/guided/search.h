/* Guided mode, for a model that cannot drive tools. cordon runs a failing test, ranks the suspect
 * functions, asks for one function or one line at a time, and tests each answer in a fork. */
#pragma once

#include "agent/guided/job.h"

enum guided_end {
    GUIDED_NO_FAILURE,
    GUIDED_NO_SUSPECT,
    GUIDED_EXHAUSTED, /* the model has nothing new to say */
    GUIDED_PAUSED,    /* for a repair, for the job's `ask`, or to steer by another test */
};

/* Returns an enum guided_end, or -1. Each `turn` steers by another of the failing tests. `out`
 * starts as {0}, and gets the best repair whatever the end. */
int guided_search(const struct guided_job *job, size_t turn, struct guided_repair *out,
                  struct error *err);
