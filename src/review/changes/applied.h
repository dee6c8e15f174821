/* What earlier applies of a box have put on the host, apart from the user's own uncommitted edits.
 * Git takes it for the user's work, but the box may rewrite or delete it again. */
#pragma once

#include "review/changes/changes.h"

/* Adds the file as it would be without those edits. Returns false if that is not known. */
bool review_applied_read(const struct box *box, const char *path, struct buf *out);

/* Call it before the changes are written. A failure only costs a conflict later. */
void review_applied_note(const struct review *review);
