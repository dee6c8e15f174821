/* An archive's changes, written into a box as if a command had made them on this host's files. */
#pragma once

#include "common/base/table.h"
#include "host/box/box.h"
#include "review/transfer/archive.h"

/* Reads to the end of the archive, and adds a snapshot. The merge base of each path is the host's
 * file, never the archive's word for it: a change to a file that differs here is merged at once,
 * and one that cannot be is made a conflict. Returns the number of changed files. */
int transfer_unpack(struct transfer_archive *archive, struct box *box, const struct table *hidden,
                    const struct box_step *step, struct error *err);
