/* The three-way judgement of one path. */
#pragma once

#include "review/changes/changes.h"

/* Takes a change with `before`, `after` and `base` set, and finds it unchanged, in conflict, or fit
 * to write, perhaps with a merged `after`. `untouched` says that `before` is known to be `base`. */
int review_merge(struct review_change *change, enum box_base_state state, bool untouched,
                 struct error *err);

/* Takes the chosen way out of a change's conflict, if it can: markers need text on both sides. */
int review_merge_resolve(struct review_change *change, enum review_choice choice, const char *label,
                         struct error *err);
