/* Finding the changes that git ignores. The rules are the .gitignore files as the box has them, and
 * the host's own excludes; the box's git settings have no say. A path that the host's index or the
 * box's tracks is never ignored. */
#pragma once

#include "review/changes/scan.h"

/* Sets `ignored` and `ignored_by` on the changes. Without git, nothing is ignored. */
int review_mark_ignored(struct review *review, const struct review_scan *scan,
                        const struct policy *policy, struct error *err);
