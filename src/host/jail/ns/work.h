/* OverlayFS's work folders. A volatile mount leaves a mark in its own, which fails the next one.
 * Removing a folder may wait for the disk, so they are only renamed at first, and removed while the
 * host would be waiting for init. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

/* Makes the folder fit for a mount, and adds to `spent` what is left to remove. */
int work_set_aside(const char *folder, struct strv *spent, struct error *err);
/* Removes one folder of those, of which there must be some. What stays goes at the next mount. */
void work_remove_next(struct strv *spent);
