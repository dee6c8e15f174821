/* The paths of the patch that the user will see, from `cordon status` itself, so that the agent and
 * the review cannot disagree about them. */
#pragma once

#include "common/base/buf.h"
#include "host/box/box.h"

struct listing {
    struct strv paths;  /* in the order of path_compare() */
    struct strv unseen; /* the first few of the held and the ignored */
    struct strv held;   /* the changes that apply holds back */
    char *digest;       /* of the paths and their content, or NULL */
    char *contested;    /* a path that the host has changed too, or NULL */
    int64_t lines_added, lines_removed;
};

#define AUTO_LISTING CLEANUP(listing_free) struct listing

/* A snapshot's own changes, without `contested` and the lines. With BOX_PRESENT, what apply would
 * write now. */
int listing_read(const struct box *box, int snapshot, struct listing *out, struct error *err);
/* Adds what `cordon diff` prints with these options, which end in NULL. Returns 1 if it was cut at
 * `max` bytes. */
int listing_read_patch(const struct box *box, const char *const *options, size_t max,
                       struct buf *out, struct error *err);
bool listing_has(const struct listing *listing, const char *path);
void listing_free(struct listing *listing);

/* "a, b and 3 more", or "none". The caller frees it. */
char *listing_name_some(const struct strv *paths, size_t max);
