/* Asking about a review's changes hunk by hunk, as `git add -p` does. */
#pragma once

#include "review/changes/changes.h"

/* Shows each selected change on stdout and reads the answers from stdin. A change that is refused
 * gets `is_left_out`, and one that is taken in part gets that part as its `after`. */
int review_choose(struct review *review, struct error *err);
