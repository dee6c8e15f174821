/* Many tasks, each through `cordon agent` in a box of its own. All that is known about a task is in
 * its folder below the output folder, so a batch can be killed at any time, and shards can share
 * one. */
#pragma once

#include "agent/batch/tasks.h"
#include "common/base/json.h"

#define BATCH_TESTBED "/testbed"
/* The outcome of a task whose patch was given, so that no agent ran. */
#define BATCH_PREDICTED "predicted"

/* All of it is borrowed, and paths are absolute. */
struct batch {
    const char *output;
    const char *file;         /* of the tasks; a relative repository starts beside it */
    const char *repositories; /* the folder or URL below which OWNER/NAME is found */
    const struct strv *agent_arguments;
    int jobs;
    bool removes; /* a finished task's checkout and box */
    uint64_t image_size;

    const char *grade_timeout; /* NULL unless patches are graded */
    const struct strv *jail_arguments, *setup, *setup_allow;
};

/* batch.c: runs those of the tasks that have no result yet. */
int batch_run(const struct batch *batch, const struct batch_task *const *tasks, size_t count,
              struct error *err);

/* job.c: one task, from its checkout to its result. It fails only if it cannot write that. */
int batch_job_run(const struct batch *batch, const struct batch_task *task, struct error *err);
/* A task's result, which the caller frees; or NULL. With a task, only a result that is for just
 * that task and that is no error. */
cJSON *batch_job_result(const char *output, const char *id, const struct batch_task *task);
/* Whether the result has a grade by the tests that the task now has. */
bool batch_job_is_graded(const struct batch_task *task, const cJSON *result);
/* A file in the task's folder. The caller frees the path. */
char *batch_job_file(const char *output, const char *id, const char *name);

/* checkout.c: makes `folder`, which is missing or empty, a checkout of the task's commit and no
 * other. */
int batch_checkout(const struct batch *batch, const struct batch_task *task, const char *folder,
                   struct error *err);
/* The task's repository as a path or a URL. The caller frees it. */
char *batch_source(const struct batch *batch, const struct batch_task *task);
bool batch_source_is_url(const char *source);
/* A folder that is named without a commit is the workspace itself, uncommitted work and all. */
bool batch_needs_checkout(const struct batch_task *task);
/* Whether the task is an instance in an image, which then expects the checkout at BATCH_TESTBED. */
bool batch_has_testbed(const struct batch_task *task);

#define BATCH_GIT(input, output, err, ...)                                                         \
    batch_git((const char *[]){"git", __VA_ARGS__, NULL}, input, output, err)
int batch_git(const char *const *argv, const struct buf *input, struct buf *output,
              struct error *err);
int batch_git_init(const char *folder, bool is_sha256, struct error *err);

/* testbed.c: makes `folder` the image's own checkout, or leaves it empty if the image has none with
 * the task's commit. Writes NAME=VALUE and a NUL to `variables` for what root's shell sets. */
int batch_take_testbed(const struct batch *batch, const struct batch_task *task, const char *folder,
                       const char *variables, struct error *err);
