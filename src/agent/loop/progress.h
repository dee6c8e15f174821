/* Notices when a task is going nowhere, and remembers the best state so far. It starts as {0}.
 * A function that returns a string gives the reason for a stall, or NULL if there is none. */
#pragma once

#include "agent/verify/verdict.h"

enum { PROGRESS_CALLS = 32 };

struct progress {
    uint64_t calls[PROGRESS_CALLS]; /* the newest first */
    size_t call_count;

    uint64_t failure; /* of the model's own commands, and the files at the time */
    uint64_t failure_state;
    int failure_repeats;

    bool scored;
    struct score best, last;
    int best_snapshot;
    int unchanged, growing;

    bool warned;
    int64_t warned_at;

    uint64_t compacted_state;
    int64_t compacted_at; /* the step of the first compaction in that state */
    int idle_compactions;
};

/* Above 0 if `a` is better. */
int progress_compare(const struct score *a, const struct score *b);

/* `call` is a hash of the call and its result, and `state` one of the files afterwards. */
const char *progress_note_call(struct progress *progress, uint64_t call, uint64_t state);
/* A command of the model's failed in this way; 0 if it succeeded with the tests passing. */
const char *progress_note_failure(struct progress *progress, uint64_t failure, uint64_t state);
const char *progress_note_score(struct progress *progress, const struct score *score, int snapshot);
const char *progress_note_compaction(struct progress *progress, uint64_t state, int64_t step);

/* Records a stall, and returns whether the model has had its warning already. */
bool progress_stall(struct progress *progress, int64_t step);
