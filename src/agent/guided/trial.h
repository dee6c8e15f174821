/* A throwaway fork with a jail of its own, in which changed code is tested. Closing it undoes all
 * that the change and its tests did. */
#pragma once

#include "agent/guided/job.h"

struct trial {
    const struct guided_job *job;
    struct box *fork;
    struct runner runner;
};

#define AUTO_TRIAL CLEANUP(trial_close) struct trial
#define AUTO_TESTS CLEANUP(trial_free_tests) struct guided_tests

int trial_open(const struct guided_job *job, struct box *from, struct trial *out,
               struct error *err);
/* As the job's `test`. */
int trial_test(const struct trial *trial, const struct strv *ids, int64_t timeout_ms,
               struct guided_tests *out, struct error *err);
/* Whether running this test is running them all, so that a second run would tell nothing. */
bool trial_is_whole(const struct trial *trial, const char *id);
/* Ends the jail, so that other trials can start from what the tests built. */
int trial_seal(struct trial *trial, struct error *err);
void trial_close(struct trial *trial);
void trial_free_tests(struct guided_tests *tests);
