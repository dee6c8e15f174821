/* Ranks the functions that may hold the fault behind a failing test: those in its traceback, those
 * that the test, the task or the map name, and whatever they call. */
#pragma once

#include "agent/guided/code.h"
#include "agent/guided/job.h"

struct suspect {
    struct code_function *function;
    double score;
    int visits;
    double *lines; /* a score from 0 to 1 for each line of the function */
};

struct suspects {
    struct suspect *items; /* the likeliest first */
    size_t count;
    struct buf test;    /* the part of the test's source that fails; may be empty */
    struct buf failure; /* the lines of its output that say what went wrong */
};

/* `output` is that of the test `id` alone. */
int suspects_find(const struct guided_job *job, struct code *code, const char *id,
                  const char *output, struct suspects *out, struct error *err);
void suspects_sort(struct suspects *suspects);
void suspects_free(struct suspects *suspects);
