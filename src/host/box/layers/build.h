/* Writes a new layer out of entries from other layers: for merging old layers, for rewrites, and
 * for the copy of a live one. */
#pragma once

#include "host/box/layers/merged_index.h"

/* An entry, with the views that hold its content and its base's. The path is borrowed. */
struct box_piece {
    struct box_entry entry;
    const struct box_view *view;
    const struct box_view *base_view;
};

struct box_build {
    int layers_fd;
    const char *id; /* its folder is made if need be */
    const char *key;
    mode_t root_mode;
    uint64_t *bytes; /* the space that copied files take is added to this, unless it is NULL */
};

/* The pieces are in the order of path_compare(), and each one's parent is among them. */
int box_build(const struct box_build *build, const struct box_piece *pieces, size_t count,
              struct error *err);
/* Writes all of a view, with the root mode of its newest layer. */
int box_build_view(struct box_build build, const struct box_view *view, struct error *err);
