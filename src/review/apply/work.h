/* Carrying out a record's steps in the workspace.
 *
 * Steps fall into groups: a path whose folder exists before and after, and all the steps below it.
 * A group's new content is built under a temporary name beside that path, and its old content is
 * renamed to another, so that each group changes by renames alone and can change back the same way.
 * A step from folder to folder is in no group, and only sets a mode. */
#pragma once

#include "host/box/layers/flush.h"
#include "review/apply/attributes.h"
#include "review/apply/record.h"

struct review_work {
    int root; /* the workspace */
    struct review_record *record;
    const struct review_attributes *attributes; /* only for staging and backing up */
    struct box_flusher flusher;
};

#define AUTO_REVIEW_WORK CLEANUP(review_work_free) struct review_work

/* The steps from `top` up to `end`. */
struct review_group {
    size_t top;
    size_t end;
};

enum review_place { REVIEW_IN_PLACE, REVIEW_STAGED, REVIEW_DISPLACED };

/* Moves on to the next group, starting from {0}; false after the last. */
bool review_work_next(const struct review_work *work, struct review_group *group);
/* Where a step of a group is, below the root. The caller frees it. */
char *review_work_path(const struct review_work *work, const struct review_group *group,
                       size_t step, enum review_place place);
/* Gives a folder a mode, following no link. Returns -1 and sets errno. */
int review_work_chmod(const struct review_work *work, const char *path, mode_t mode);

/* Brings to the disk what the flusher has been given, and the folder around each group. */
int review_work_flush(struct review_work *work, struct error *err);
void review_work_free(struct review_work *work);

/* The phases, in order. The first two are in stage.c, the rest in swap.c. */

/* Builds each group's new content, and notes in the steps what it built. A request to end that is
 * blocked and pending stops it. */
int review_work_stage(struct review_work *work, struct error *err);
/* After the swap, gives the record its copy of each displaced file, and of each folder's
 * attributes. */
int review_work_back_up(struct review_work *work, struct error *err);
/* Fails if the host's side of any group is no longer what the steps say. */
int review_work_swap(struct review_work *work, struct error *err);
/* Swaps back whatever was swapped. It may be run again after a crash, as may the next. */
int review_work_unswap(struct review_work *work, struct error *err);
/* Removes what is under temporary names, and leaves folders with their new modes or their old. */
int review_work_clear(struct review_work *work, bool committed, struct error *err);
