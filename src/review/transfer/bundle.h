/* A box's commits, on their way out and in, as a git bundle. */
#pragma once

#include "review/commits/repos.h"

/* Adds "base_commit", "refs" and "head" to the manifest. Leaves `bundle` empty if the box has made
 * no commit. */
int transfer_make_bundle(const struct review_commits *commits, const struct table *hidden,
                         cJSON *manifest, struct buf *bundle, struct error *err);

/* Fails unless the host's repository has the base commit. */
int transfer_check_base(const struct workspace *workspace, const cJSON *manifest,
                        struct error *err);
/* Gives a new box the refs, with git in a jail. Commits that were on the exporter's branch go on
 * top of the host's, or where they conflict with those, on the branch `aside`. */
int transfer_take_bundle(struct box *box, const struct policy *policy, const cJSON *manifest,
                         const struct buf *bundle, const char *aside, struct error *err);
