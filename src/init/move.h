/* Renaming a folder that OverlayFS will not rename, because part of it lies in a lower layer. */
#pragma once

#include <stdatomic.h>

struct move_place {
    int parent;
    char *name;
};

/* As renameat2(), for two places on one overlay. The folder is built anew from hard links, put in
 * its place in one step, and only then taken from the old one, so that at every moment one of the
 * two holds all of it. Gives up, changing nothing, if `cancelled` is set before that step. Returns
 * 0 or an errno, which is EXDEV if the folder cannot be built anew. */
int move_folder(const struct move_place *from, const struct move_place *to, unsigned flags,
                const atomic_bool *cancelled);
