/* Filling a new box with host files that are about to be changed, so that the box holds the way
 * back. The box must be owned and have no changes. */
#pragma once

#include "host/box/box.h"

/* Writes the host's version of each path to the upper layer, and flushes it. */
int box_copy_from_host(struct box *box, const struct strv *paths, const struct box_step *step,
                       struct error *err);
/* Seals that layer, with what the host has now as the bases. */
int box_seal_copy(struct box *box, struct error *err);
