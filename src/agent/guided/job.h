/* What passes between guided mode and the task that it serves. */
#pragma once

#include "agent/events/report.h"
#include "agent/llm/llm.h"
#include "agent/prompts/prompts.h"
#include "agent/tools/runner.h"
#include "common/base/table.h"

struct guided_tests {
    bool passed;
    struct strv failed; /* ids */
    char *output;
};

struct guided_repair {
    char *path; /* from the workspace's root; NULL if there is no repair */
    char *function;
    struct buf content; /* of the whole file */
    size_t mended;      /* tests; it breaks none */
    bool complete;      /* none is left to mend */
};

/* All of it is borrowed. */
struct guided_job {
    const char *task;
    const char *only_check;      /* if there is just one; as an id it stands for all the tests */
    struct box *box;             /* the search starts from its head, and leaves it as it is */
    const struct policy *policy; /* of the jails that run the tests */
    const struct runner *runner; /* on the box, with `tools` */
    const struct prompts *prompts;
    const struct llm_info *model;
    struct report *report;
    struct table *tried; /* the edits that this and earlier searches have tested */

    void *data;
    /* Returns 1 with a reply, or 0 once the task must stop. */
    int (*ask)(void *data, const struct llm_sample *sample, struct llm_reply *reply,
               struct error *err);
    /* Runs the tests with these ids, or with NULL all the checks. A timeout of 0 is the checks'. */
    int (*test)(void *data, const struct runner *runner, const struct strv *ids, int64_t timeout_ms,
                struct guided_tests *out, struct error *err);
    /* Whether a repair may change the file, which a test or a runner's settings it may not. */
    bool (*is_source)(void *data, const char *path);
};

static inline void guided_free_repair(struct guided_repair *repair)
{
    free(repair->path);
    free(repair->function);
    buf_free(&repair->content);
}
