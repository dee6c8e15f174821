/* What a git layer leaves out of the host's refs: a stash with untracked files, among which may be
 * hidden ones, and the reflogs of a reftable if they hold a credential. The plan scrubs other
 * reflogs, which are text. */
#pragma once

#include "common/git/refs.h"
#include "host/workspace/repo.h"

/* Edits the copy in the layer's `tree`, and `refs` with it. `scratch` is a free name for a folder.
 */
int git_private_remove(const struct box_repo *repo, const char *tree, const char *scratch,
                       struct git_refs *refs, struct error *err);
