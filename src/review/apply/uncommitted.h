/* Noticing that an apply would take back the user's uncommitted work, as it does after a `git
 * stash` or a `git checkout .` in the jail. */
#pragma once

#include "review/changes/changes.h"

/* Adds each path whose uncommitted edits, or whose untracked content, would be gone. */
int review_find_undone_work(const struct review *review, const struct policy *policy,
                            struct strv *paths, struct error *err);
