/* `apply --branch`: the box's own hunks as one commit on a new branch, on top of the host's HEAD.
 * The work tree, the index and the box stay as they are. */
#pragma once

#include "review/changes/changes.h"

struct review_branch {
    char *name;
    char *commit; /* NULL after a dry run */
};

#define AUTO_REVIEW_BRANCH CLEANUP(review_branch_free) struct review_branch

/* The review must start from BOX_BASE. A NULL or empty `name` and a NULL `message` come from the
 * agent's latest task in the box. Hunks that rest on uncommitted work are an error, unless the
 * request's choice is to take the box's whole file or to keep HEAD's. */
int review_branch_make(const struct review *review, const struct review_request *request,
                       const char *name, const char *message, bool dry_run,
                       struct review_branch *out, struct error *err);
void review_branch_free(struct review_branch *branch);
