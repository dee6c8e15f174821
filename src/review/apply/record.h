/* The record of one apply or undo: a numbered folder in the journal, holding a JSON file whose name
 * is the phase, and the content that an undo will need. */
#pragma once

#include "common/base/json.h"
#include "review/changes/changes.h"

enum review_phase {
    REVIEW_STAGING,   /* new content is being written under temporary names */
    REVIEW_SWAPPING,  /* it is being renamed into place; a crash up to here is reverted */
    REVIEW_COMMITTED, /* all is in place and on disk; a crash from here on is finished */
    REVIEW_DONE,
    REVIEW_UNDONE,
};

struct review_side {
    struct box_node node;
    struct review_stamp stamp;
    char *text; /* a link's target, or a new file's blob name; may be NULL */
    bool kept;  /* the record has a copy of the file */
};

struct review_step {
    char *path;
    struct review_side old;
    struct review_side new;
    const struct review_change *change; /* only in the process that planned it */
};

struct review_record {
    int folder;
    int id;
    enum review_phase phase;
    char *tag; /* part of each temporary name */

    bool is_undo;
    char *only_copy; /* a path whose old content may be nowhere else; or NULL */
    int undoes;      /* the record that this one undoes in full, or 0 */

    /* Once committed, the box gets `box_paths` as snapshot `source` has them, if it is still at
     * `head`.
     */
    char *box;
    char *box_token; /* tells it from a later box of the same name */
    int head;
    int source;
    struct strv box_paths;
    cJSON *commits; /* the plan of review_commits_prepare(), or NULL */

    struct review_step *steps; /* in the order of path_compare() */
    size_t count;
};

#define AUTO_REVIEW_RECORD CLEANUP(review_record_free) struct review_record
#define REVIEW_RECORD_INIT                                                                         \
    {                                                                                              \
        .folder = -1                                                                               \
    }

/* The records' numbers, newest first. The caller frees them. */
int review_record_list(int journal, int **ids, size_t *count, struct error *err);

/* Gives the record the next number, and a folder. */
int review_record_create(int journal, struct review_record *record, struct error *err);
/* Opens it and finds its phase. Returns 1; or 0 if it has none, and so never took effect. */
int review_record_open(int journal, int id, struct review_record *out, struct error *err);
int review_record_read(struct review_record *record, struct error *err);
/* Each has reached the disk on return. */
int review_record_write(const struct review_record *record, struct error *err);
int review_record_enter(struct review_record *record, enum review_phase phase, struct error *err);
int review_record_remove(int journal, struct review_record *record, struct error *err);
void review_record_free(struct review_record *record);

/* The name, in the record's folder, of the copy of one side of a step. The caller frees it. */
char *review_record_copy_name(size_t step, bool old);
