/* A throwaway fork with a jail of its own, in which changed code is tested. Closing it undoes all
 * that the change and its tests did. */
#pragma once

#include "agent/guided/job.h"

struct test_fork {
    const struct guided_job *job;
    struct box *box;
    struct runner runner;
};

#define AUTO_TEST_FORK CLEANUP(test_fork_close) struct test_fork
#define AUTO_TESTS CLEANUP(test_fork_free_tests) struct guided_tests

int test_fork_open(const struct guided_job *job, struct box *from, struct test_fork *out,
                   struct error *err);
/* As the job's `test`. */
int test_fork_run(const struct test_fork *fork, const struct strv *ids, int64_t timeout_ms,
                  struct guided_tests *out, struct error *err);
/* Whether running this test is running them all, so that a second run would tell nothing. */
bool test_fork_is_whole(const struct test_fork *fork, const char *id);
/* Ends the jail, so that other forks can start from what the tests built. */
int test_fork_seal(struct test_fork *fork, struct error *err);
void test_fork_close(struct test_fork *fork);
void test_fork_free_tests(struct guided_tests *tests);
