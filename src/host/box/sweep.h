/* Space: what a box takes up, and removing what no box uses. */
#pragma once

#include "host/box/box.h"
#include "host/box/store.h"

struct box_usage {
    uint64_t total; /* bytes on disk */
    uint64_t own;   /* the part that no other box shares */
};

/* Adds the names of a store's boxes, without throwaways. */
int box_list(const struct box_store *store, struct strv *names, struct error *err);
/* Fills one usage for each name. */
int box_measure(const struct box_store *store, const struct strv *names, struct box_usage *usages,
                struct error *err);

/* Removes throwaway boxes that nobody owns, and layers that no journal names. */
int box_sweep(const struct box_store *store, struct error *err);
