/* Writing a review to the host, and taking that back. */
#pragma once

#include "review/apply/journal.h"

/* Fails, naming the paths and the ways out, if a selected change is stuck in a conflict. */
int review_check_conflicts(const struct review *review, struct error *err);

/* Fails if a file that would be written is no longer as the box sealed it. */
int review_check_content(const struct review *review, struct error *err);

/* Writes the selected changes, and drops them and the unchanged paths from the box, which must be
 * owned. The review must have been made with the journal open. `commits` is the plan of
 * review_commits_prepare(), or NULL. */
int review_apply(struct review_journal *journal, const struct review *review, const cJSON *commits,
                 struct error *err);

/* Reads the latest apply that has not been undone: of the box `name`, or of any if that is NULL. */
int review_undo_find(struct review_journal *journal, const char *name, struct review_record *out,
                     struct error *err);
/* Lists and selects what would take it back, merged with newer edits. The record must outlive the
 * review, which has no box. */
int review_undo_list(const struct review_journal *journal, const struct review_record *applied,
                     const struct review_request *request, struct review *out, struct error *err);
/* Writes that list, and returns the work to the box, which is owned. If that is NULL or cannot take
 * it, the work goes to a new box. */
int review_undo(struct review_journal *journal, const struct review_record *applied,
                const struct review_request *request, const struct review *review, struct box *box,
                struct error *err);
