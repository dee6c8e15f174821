/* Reads what `git diff-tree`, `diff-index` and `log` print with --raw -z --no-renames --no-abbrev.
 */
#pragma once

#include "common/base/buf.h"

/* The strings point into the text. An id is "" where that side has nothing. */
struct git_diff_row {
    const char *old_mode;
    const char *new_mode;
    const char *old_id;
    const char *new_id;
    char status;
    const char *path;
};

/* Takes the next row from `*at`, which starts at 0, cutting the text into strings as it goes. False
 * at the end, and at anything that is no row. */
bool git_diff_next(struct buf *text, size_t *at, struct git_diff_row *row);
