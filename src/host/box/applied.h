/* What earlier applies of a box have put on the host, apart from the user's own uncommitted edits.
 * Git takes it for the user's work, but it is the box's. A record that is lost costs a conflict. */
#pragma once

#include "common/base/buf.h"
#include "host/box/box.h"

enum { BOX_APPLIED_MAX = 1 << 20 }; /* no larger file is recorded */

/* Adds the file as it would be without those edits. Returns false if that is not known. */
bool box_applied_read(const struct box *box, const char *path, struct buf *out);

void box_applied_write(const struct box *box, const char *path, const struct buf *content);

void box_applied_pass_on(const struct box *box, const struct box *fork);
