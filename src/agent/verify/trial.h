/* One check on the patch, compared test by test with the starting state. */
#pragma once

#include "agent/verify/stage.h"
#include "agent/verify/verdict.h"

struct trial {
    const struct check *check;
    size_t index;
    struct results now;
    struct table touched; /* the ids of tests in files that the patch changes */
    struct table altered; /* those in files that it does more than add tests to */
    struct strv added;    /* they pass now, and did not run before */
    struct tally tally;
    struct run rewritten_failure;
    char *needs; /* as in struct check */
};

struct trials {
    struct verifier *verifier;
    struct trial *items;
    size_t count;
    bool has_helpers; /* the patch changes tests' files that hold no test known by name */
};

#define AUTO_TRIALS CLEANUP(trials_free) struct trials

/* Fills in all but `rewritten`, from each one's results, and sets the changes' `holds_tests`. */
int trials_compare(struct trials *trials, struct patch *patch, struct error *err);
void trials_free(struct trials *trials);

/* Runs again the tests whose results changed, and moves to `flaky` those that do not repeat. */
int trial_recheck(const struct trials *trials, struct trial *trial, struct error *err);
/* Runs the new and changed tests on the old code, and adds those that fail there to `fixed`. */
int trial_prove(const struct trials *trials, struct trial *trial, struct error *err);
/* Runs the old tests on the new code, and adds those that fail there to `rewritten`. */
int trial_run_originals(const struct trials *trials, struct trial *trial, struct error *err);
/* Takes out of `fixed` the tests that failed before and pass only because they were rewritten. */
void trial_drop_bent(struct trial *trial);
/* 1 if the tests that fail on the patch pass with everything else that its box holds. */
int trial_passes_in_box(const struct trials *trials, const struct trial *trial,
                        const struct strv *ids, struct error *err);
