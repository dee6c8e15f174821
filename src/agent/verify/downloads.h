/* The package managers' downloads, kept for all of a workspace's boxes. Each box gets a copy, and
 * only a jail that held nothing of any box adds to them, so no box can spoil them. They are only a
 * cache: where they cannot be read or written, the package manager downloads again. */
#pragma once

#include "agent/verify/verifier.h"

/* Gives them to a box that has no jail. */
void downloads_give(const struct verifier *verifier, struct box *box, const struct box_step *step);
/* Takes them from these volumes of a box that was forked from the verifier's starting state, and in
 * which only the set-up or the checks have run. */
void downloads_keep(const struct verifier *verifier, struct box *box, const struct strv *volumes);
