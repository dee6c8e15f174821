/* From the indexes of a stack's layers to one view of them. */
#pragma once

#include "host/box/layers/scan.h"

struct box_view_layers {
    struct box_layer *items; /* oldest first */
    size_t count;
    bool has_new_bases; /* the last is no real layer, and holds those of box_view_set_base() */
};

/* Gathers layers and their entries, oldest first. It starts as {0}. */
struct box_merged_index {
    struct box_view_layers layers;
    struct box_index index;
};

#define AUTO_BOX_MERGED_INDEX CLEANUP(box_merged_index_free) struct box_merged_index

/* Adds the sealed layers of `ids` from `first` up to, but without, `end`. */
int box_merged_index_add_sealed(struct box_merged_index *merged, int layers_fd, const char *key,
                                const struct strv *ids, size_t first, size_t end,
                                struct error *err);
/* Adds one more layer and its index, and takes both over. */
void box_merged_index_add(struct box_merged_index *merged, struct box_layer *layer,
                          struct box_index *index);
/* Likewise, from the scan of a live layer. */
int box_merged_index_add_live(struct box_merged_index *merged, const struct box_scan *scan,
                              struct box_scan_result *found, struct error *err);
/* Leaves `merged` empty. */
void box_merged_index_finish(struct box_merged_index *merged, struct box_view *out);
void box_merged_index_free(struct box_merged_index *merged);

/* All of that, for sealed layers alone. */
int box_view_of_layers(int layers_fd, const char *key, const struct strv *ids, size_t first,
                       size_t end, struct box_view *out, struct error *err);
