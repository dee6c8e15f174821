/* Finding the changes that would destroy the user's uncommitted work, as after a `git stash`, a
 * `git clean` or a `git checkout .` in the jail. */
#pragma once

#include "review/changes/scan.h"

/* Gives each such selected change the conflict REVIEW_UNCOMMITTED. */
int review_mark_uncommitted(struct review *review, const struct review_scan *scan,
                            const struct policy *policy, struct error *err);
