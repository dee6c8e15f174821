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
/* 1 if any of them is owned, throwaways included; else 0. */
int box_any_is_busy(const struct box_store *store, struct error *err);
/* Fills one usage for each name. */
int box_measure(const struct box_store *store, const struct strv *names, struct box_usage *usages,
                struct error *err);

/* Removes throwaway boxes that nobody owns, and layers that no journal names. */
int box_sweep(const struct box_store *store, struct error *err);

/* Removes the copies of git's state that no journal names. box_sweep() does so too. */
void box_sweep_git(const struct box *box);
/* Removes the files of at least this size that a later layer hides in every snapshot. */
int box_free_hidden_files(const struct box_store *store, uint64_t smallest, struct error *err);
