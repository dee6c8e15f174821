/* Runs one check, in a jail that was opened with `checks` or `tools`, and reads its results. */
#pragma once

#include "agent/checks/criteria.h"

struct check_request {
    int64_t timeout_ms;
    /* If set, these tests of `among` must run, and the runner may leave out the rest. */
    const struct strv *ids;
    const struct results *among;
    bool whole_groups;      /* and so must the others of their files or packages */
    const char *const *env; /* NAME=VALUE on top of the policy's, or NULL */
    /* If set, it is called now and then while the check runs. */
    void (*progress)(void *context, int64_t elapsed_ms);
    void *context;
};

/* Replaces `out`. */
int check_run(const struct runner *runner, const struct check *check,
              const struct check_request *request, struct results *out, struct error *err);
