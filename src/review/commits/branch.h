/* `apply --branch`: a new branch with the commits of the box's HEAD, and the rest of its own hunks
 * as one more. The work tree, the index and the box stay as they are. */
#pragma once

#include "review/changes/changes.h"

struct review_branch_request {
    const char *name;    /* if NULL or empty, it comes from the agent's latest task in the box */
    const char *message; /* likewise, if NULL */
    bool sign;
    bool dry_run;
};

struct review_branch {
    char *name;
    char *commit; /* NULL after a dry run */
};

#define AUTO_REVIEW_BRANCH CLEANUP(review_branch_free) struct review_branch

/* The review must start from BOX_BASE. Hunks that rest on uncommitted work are an error, unless the
 * request's choice is to take the box's whole file or to keep HEAD's. A verified box gets a branch
 * only if that has all of the patch, and passes the same checks. */
int review_branch_make(struct review *review, const struct review_request *request,
                       const struct review_branch_request *wish, struct review_branch *out,
                       struct error *err);
void review_branch_free(struct review_branch *branch);
