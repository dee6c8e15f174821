/* A workspace's journal of applies. Whoever has it open is the only one who may write to the
 * workspace. A record takes effect whole or not at all, across kills, power cuts and full disks. */
#pragma once

#include "review/apply/attributes.h"
#include "review/apply/record.h"

struct review_journal {
    const struct workspace *workspace;
    char *marker;
    int folder; /* locked */
    int home;   /* the folder that holds the journal and the marker */
    int root;
    bool finished_undo;                  /* opening it has finished an undo that broke off */
    struct review_attributes attributes; /* for the caller to start; closing stops it */
};

#define AUTO_REVIEW_JOURNAL CLEANUP(review_journal_close) struct review_journal
#define REVIEW_JOURNAL_INIT                                                                        \
    {                                                                                              \
        .folder = -1, .home = -1, .root = -1                                                       \
    }

/* Waits for any other apply, then finishes or reverts one that broke off. `home` is the workspace's
 * folder in the state folder, and while a record is under way it has a file named `marker`. `owned`
 * is a box that the caller owns, or NULL. The workspace must outlive the journal. */
int review_journal_open(const struct workspace *workspace, const char *home, const char *marker,
                        struct box *owned, struct review_journal *out, struct error *err);
void review_journal_close(struct review_journal *journal);

/* Adds a step for each change that the review would write. */
int review_journal_plan(const struct review *review, struct review_record *record,
                        struct error *err);
/* Names the box, which must be owned, as the one that the record changes. */
int review_journal_bind(struct box *box, struct review_record *record, struct error *err);
/* 1 if this is the very box that the record was bound to, else 0. `box` may be NULL. */
int review_journal_is_bound(const struct box *box, const struct review_record *record,
                            struct error *err);

/* Carries out a record. `box` is the one bound to it, or NULL if that is gone. */
int review_journal_run(struct review_journal *journal, struct review_record *record,
                       struct box *box, struct error *err);

/* Removes the records of boxes that have been discarded. One that may hold an only copy goes only
 * if it is from `before` that time, in seconds. */
int review_journal_prune(struct review_journal *journal, int64_t before, struct error *err);
