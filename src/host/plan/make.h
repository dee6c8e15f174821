/* From a policy to a plan. Making one reads the host and changes nothing. */
#pragma once

#include "common/wire/plan.h"
#include "host/policy/policy.h"

/* Where a jail is for. Paths are absolute and free of links. */
struct jail_site {
    const char *workspace;
    const char *cwd;
    const char *git_dir;    /* NULL outside a repository; else validated, and perhaps elsewhere */
    const char *common_dir; /* differs from git_dir in a linked worktree */
    const char *state_dir;  /* cordon's own state, which no jail may see */
};

int jail_plan_make(const struct policy *policy, const struct jail_site *site, struct jail_plan *out,
                   struct error *err);

/* For after a command has failed. An overlay cannot change what belongs to another user or group,
 * and says only EOVERFLOW. Returns a remark that names such paths in the workspace and the fix, for
 * the caller to free; or NULL. It looks at a bounded number of paths, those near `cwd` first, and
 * at very few unless `thorough`. */
char *jail_plan_explain_owners(const struct jail_plan *plan, bool thorough);
