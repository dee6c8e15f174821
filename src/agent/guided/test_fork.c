#include "agent/guided/test_fork.h"

#include "common/base/text.h"

int test_fork_open(const struct guided_job *job, struct box *from, struct test_fork *out,
                   struct error *err)
{
    *out = (struct test_fork){.job = job, .runner = *job->runner};
    out->runner.sandbox = NULL;
    struct sandbox_options options = {
        .policy = job->policy, .checks = true, .step = {"agent", "test an edit"}};
    if (box_fork(from, box_head(from), NULL, &out->box, err) < 0)
        return -1;
    return sandbox_open(out->box, &options, &out->runner.sandbox, err);
}

int test_fork_run(const struct test_fork *fork, const struct strv *ids, int64_t timeout_ms,
                  struct guided_tests *out, struct error *err)
{
    test_fork_free_tests(out);
    return fork->job->test(fork->job->data, &fork->runner, ids, timeout_ms, out, err);
}

bool test_fork_is_whole(const struct test_fork *fork, const char *id)
{
    return fork->job->only_check && streq(fork->job->only_check, id);
}

int test_fork_seal(struct test_fork *fork, struct error *err)
{
    AUTO_SANDBOX *sandbox = TAKE(fork->runner.sandbox);
    return sandbox_close(sandbox, err);
}

void test_fork_close(struct test_fork *fork)
{
    sandbox_free(&fork->runner.sandbox);
    box_close(&fork->box);
}

void test_fork_free_tests(struct guided_tests *tests)
{
    strv_free(&tests->failed);
    free(TAKE(tests->output));
}
