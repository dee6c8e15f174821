/* What a git layer leaves out of the host's refs: a stash with untracked files, among which may be
 * hidden ones, and the credentials in reflogs. A reftable with one loses its reflogs whole. */
#pragma once

#include "common/git/refs.h"
#include "host/workspace/repo.h"

/* Edits the reflogs in the layer's `tree` that are text. */
int git_private_scrub_logs(const struct box_repo *repo, const char *tree, struct error *err);
/* Edits the copy in the layer's `tree`, and `refs` with it. `scratch` is a free name for a folder.
 */
int git_private_remove(const struct box_repo *repo, const char *tree, const char *scratch,
                       struct git_refs *refs, struct error *err);
