/* A box's volumes as views: reading one, and changing some of its paths. */
#pragma once

#include "host/box/box.h"
#include "host/box/layers/view.h"

/* The cost follows the size of the box, not of the workspace. The view may outlive the box. */
int box_view_open(struct box *box, int snapshot, const char *volume, struct box_view *out,
                  struct error *err);

/* Adds a snapshot that is the head, except that in one volume each of `paths` is as `from` has it,
 * merge base included. Where `from` is NULL or has no entry for a path, the box forgets the path
 * and the host shows through again. A path stands for itself alone, not for what is below it; a
 * folder stays for as long as something in it does. `from` may be a view of another box of the
 * workspace. The box must have no jail, and is owned if need be. The new snapshot's record has
 * reached the disk on return. */
int box_rewrite_paths(struct box *box, const char *volume, const struct box_view *from,
                      const struct strv *paths, const struct box_step *step, struct error *err);
/* Likewise, and each of `rebased` keeps what the head has there but takes the merge base of `from`.
 */
int box_rewrite_and_rebase(struct box *box, const char *volume, const struct box_view *from,
                           const struct strv *paths, const struct strv *rebased,
                           const struct box_step *step, struct error *err);

/* Writes into the layers the merge bases that came while a jail ran, and forgets each path that the
 * box only holds because it was saved or applied then, so that the host's shows again. */
int box_settle(struct box *box, struct error *err);
