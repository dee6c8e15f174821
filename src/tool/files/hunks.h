/* Applying one file's hunks to a buffer. A hunk goes where its text is; its line number only
 * chooses between places that match equally well. */
#pragma once

#include "tool/files/patch_parse.h"

/* Adds the changed text to `out`; after a failure, `details` has the nearest lines or the matches.
 */
int files_apply_hunks(const struct buf *text, const struct files_section *section, struct buf *out,
                      struct buf *details, struct error *err);
