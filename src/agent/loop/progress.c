#include "agent/loop/progress.h"

#include <string.h>

enum {
    CYCLE_TURNS = 3,
    LONGEST_CYCLE = 6,
    SCATTERED_REPEATS = 6,
    SAME_COMMAND_FAILURES = 5,
    SAME_VERDICTS = 3,
    WORSE_VERDICTS = 2,
    IDLE_COMPACTIONS = 4,
    IDLE_STEPS = 15,
    FORGIVEN_AFTER_STEPS = 40,
};

static int order(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

int progress_compare(const struct score *a, const struct score *b)
{
    if (a->passed || b->passed)
        return order(a->passed, b->passed);
    if (a->fixed != b->fixed)
        return a->fixed > b->fixed ? 1 : -1;
    if (a->checks_passed != b->checks_passed)
        return a->checks_passed > b->checks_passed ? 1 : -1;
    /* Tests that fail have at least been built. */
    if (a->counts.seen != b->counts.seen)
        return order(a->counts.seen, b->counts.seen);
    if (!a->counts.seen)
        return order(b->errors, a->errors);
    return order(a->counts.ran - a->counts.failed, b->counts.ran - b->counts.failed)
               ?: order(a->counts.ran, b->counts.ran);
}

const char *progress_note_call(struct progress *progress, uint64_t call, uint64_t state)
{
    uint64_t *calls = progress->calls;
    memmove(calls + 1, calls, (PROGRESS_CALLS - 1) * sizeof(*calls));
    calls[0] = call ^ state;
    progress->call_count += progress->call_count < PROGRESS_CALLS;
    for (size_t period = 1; period <= LONGEST_CYCLE; period++)
        if (progress->call_count >= CYCLE_TURNS * period &&
            memcmp(calls, calls + period, (CYCLE_TURNS - 1) * period * sizeof(*calls)) == 0)
            return period == 1 ? "the same call gave the same result three times"
                               : "the same few calls went round three times";
    size_t repeats = 0;
    for (size_t i = 0; i < progress->call_count; i++)
        repeats += calls[i] == calls[0];
    return repeats >= SCATTERED_REPEATS ? "the same call keeps giving the same result" : NULL;
}

const char *progress_note_failure(struct progress *progress, uint64_t failure, uint64_t state)
{
    if (failure != progress->failure || !failure)
        progress->failure_repeats = 1;
    else if (state != progress->failure_state)
        progress->failure_repeats++;
    progress->failure = failure;
    progress->failure_state = state;
    return progress->failure_repeats >= SAME_COMMAND_FAILURES
               ? "edit after edit, the command fails in the same way"
               : NULL;
}

const char *progress_note_score(struct progress *progress, const struct score *score, int snapshot)
{
    if (!progress->scored || progress_compare(score, &progress->best) > 0) {
        progress->warned = progress->warned && !progress->scored;
        progress->scored = true;
        progress->best = progress->last = *score;
        progress->best_snapshot = snapshot;
        progress->unchanged = progress->growing = 0;
        return NULL;
    }
    /* Of two states that score alike, the later holds more of the work. */
    if (progress_compare(score, &progress->best) == 0)
        progress->best_snapshot = snapshot;
    int trend = progress_compare(score, &progress->last);
    bool same = trend == 0 && score->signature == progress->last.signature;
    progress->unchanged = same ? progress->unchanged + 1 : 0;
    progress->growing = trend > 0 ? 0 : progress->growing + (trend < 0);
    progress->last = *score;
    if (progress->growing >= WORSE_VERDICTS)
        return "the checks fail more and more";
    return progress->unchanged >= SAME_VERDICTS ? "the checks keep failing in the same way" : NULL;
}

const char *progress_note_compaction(struct progress *progress, uint64_t state, int64_t step)
{
    if (state != progress->compacted_state || !progress->idle_compactions) {
        progress->idle_compactions = 0;
        progress->compacted_state = state;
        progress->compacted_at = step;
    }
    /* A small window fills up within a step or two, even while the model is finding its way. */
    bool idle = ++progress->idle_compactions > IDLE_COMPACTIONS &&
                step - progress->compacted_at >= IDLE_STEPS;
    return idle ? "the conversation filled up again and again with no change to any file" : NULL;
}

bool progress_stall(struct progress *progress, int64_t step)
{
    bool again = progress->warned && step - progress->warned_at < FORGIVEN_AFTER_STEPS;
    progress->warned = true;
    progress->warned_at = step;
    progress->call_count = 0;
    progress->failure_repeats = progress->unchanged = progress->growing = 0;
    return again;
}
