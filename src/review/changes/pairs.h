/* The selected changes as git sees them: files and links only, with renames found. */
#pragma once

#include "review/changes/changes.h"

/* A side that is neither a file nor a link does not exist. */
struct review_pair {
    const struct review_change *change;
    const char *old_path;
    struct review_version old;
    struct review_version new;
    unsigned similarity; /* in percent for a rename, else 0 */
};

struct review_pairs {
    struct review_pair *items;
    size_t count;
};

#define AUTO_REVIEW_PAIRS CLEANUP(review_pairs_free) struct review_pairs

/* A conflict with no way out chosen is shown as the box's own edit. */
struct review_pair review_pair_of(const struct review_change *change);

/* The pairs borrow from the review. */
int review_pairs_make(const struct review *review, bool renames, struct review_pairs *out,
                      struct error *err);
/* Joins the deletions and additions among them that are renames. */
int review_pairs_find_renames(struct review_pairs *pairs, struct error *err);
void review_pairs_free(struct review_pairs *pairs);

/* Reads both sides and returns 1; or 0 if one is binary or too large to be taken as text. */
int review_pair_read(const struct review_pair *pair, struct buf *old, struct buf *new,
                     struct error *err);

struct review_line_count {
    uint64_t added;
    uint64_t removed;
    bool binary;
};

int review_pair_count(const struct review_pair *pair, struct review_line_count *out,
                      struct error *err);
