/* From a policy to a plan. Making one changes nothing on the host but the cache of scans. */
#pragma once

#include "common/wire/plan.h"
#include "host/policy/policy.h"

/* What takes the place of the host's system and toolchains. */
struct jail_image {
    const char *volume;        /* the name under which a box keeps its changes to this image */
    const struct strv *layers; /* absolute folders, the newest first */
    const cJSON *env;          /* an array of NAME=VALUE */
    const char *passwd, *group;
};

/* Where a jail is for. Paths are absolute and free of links. */
struct jail_site {
    const char *workspace;
    const char *cwd;
    const char *git_dir;     /* NULL outside a repository; else validated, and perhaps elsewhere */
    const char *common_dir;  /* differs from git_dir in a linked worktree */
    const char *state_dir;   /* cordon's own state, which no jail may see */
    struct jail_image image; /* without a volume, the jail has the host's system */
};

int jail_plan_make(const struct policy *policy, const struct jail_site *site, struct jail_plan *out,
                   struct error *err);

struct plan_builder;

/* The same for a jail that is to be watched. `kept` borrows the policy, the site's paths and `out`.
 */
int jail_plan_build(const struct policy *policy, const struct jail_site *site,
                    struct jail_plan *out, struct plan_builder **kept, struct error *err);
void plan_builder_free(struct plan_builder **builder);

struct plan_listener {
    /* `content` is to be shown in place of the host's file; NULL hides the path. */
    void (*cover)(void *context, const char *path, const struct buf *content, mode_t mode);
    void *context;
};

/* Searches for credentials again, adds the new ones to the plan, and tells the listener of each.
 * The workspace, which is most of the work, is passed over unless `in_workspace`. */
int jail_plan_update(struct plan_builder *builder, const struct plan_listener *listener,
                     bool in_workspace, struct error *err);

/* Differs if the variables that the policy passes in do, apart from the terminal's and the current
 * folder. */
uint64_t jail_plan_hash_variables(const struct policy *policy);

/* Whether git would miss a real path of the workspace, or anything below it. The builder is untyped
 * so that this can serve as a callback. */
bool jail_plan_is_tracked(void *builder, const char *path);

/* Whether an entry hides a name that the host did not have when the plan was made. */
bool jail_plan_is_in_advance(const struct jail_generated *generated);

/* For after a command has failed. Returns a remark that names what it may have missed and the
 * option that shows it, for the caller to free; or NULL. Unless it is `for_user`, it tells of
 * nothing but hidden files and the project's links, since it may go back into the jail. */
char *jail_plan_explain(struct plan_builder *builder, const char *const *argv, const char *output,
                        bool for_user);

/* For after a command has failed. An overlay cannot change what belongs to another user or group,
 * and says only EOVERFLOW. Returns a remark that names such paths in the workspace and the fix, for
 * the caller to free; or NULL. It looks at a bounded number of paths, those near `cwd` first, and
 * at very few unless `thorough`. */
char *jail_plan_explain_owners(const struct jail_plan *plan, bool thorough);
