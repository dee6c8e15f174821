#include "agent/guided/trial.h"

#include "common/base/text.h"

int trial_open(const struct guided_job *job, struct box *from, struct trial *out, struct error *err)
{
    *out = (struct trial){.job = job, .runner = *job->runner};
    out->runner.sandbox = NULL;
    struct sandbox_options options = {.policy = job->policy, .step = {"agent", "trial"}};
    if (box_fork(from, box_head(from), NULL, &out->fork, err) < 0)
        return -1;
    return sandbox_open(out->fork, &options, &out->runner.sandbox, err);
}

int trial_test(const struct trial *trial, const struct strv *ids, int64_t timeout_ms,
               struct guided_tests *out, struct error *err)
{
    trial_free_tests(out);
    return trial->job->test(trial->job->data, &trial->runner, ids, timeout_ms, out, err);
}

bool trial_is_whole(const struct trial *trial, const char *id)
{
    return trial->job->only_check && streq(trial->job->only_check, id);
}

int trial_seal(struct trial *trial, struct error *err)
{
    AUTO_SANDBOX *sandbox = TAKE(trial->runner.sandbox);
    return sandbox_close(sandbox, err);
}

void trial_close(struct trial *trial)
{
    sandbox_free(&trial->runner.sandbox);
    box_close(&trial->fork);
}

void trial_free_tests(struct guided_tests *tests)
{
    strv_free(&tests->failed);
    free(TAKE(tests->output));
}
