/* The commits that were made inside the jail, and their way to the host. `.git` is never copied:
 * git in a throwaway jail packs them, and the host's git checks the pack. */
#pragma once

#include "common/base/json.h"
#include "host/workspace/repo.h"
#include "review/changes/changes.h"
#include "review/changes/git.h"

#include <stdio.h>

/* A branch, or a detached HEAD, with commits that the host does not have. */
struct review_tip {
    const struct box_repo *repo;
    char *ref; /* "refs/heads/NAME" or "HEAD" */
    char *id;
    struct strv commits; /* "ID SUBJECT", newest first */
};

struct review_commits {
    struct box_repos repos;
    struct review_tip *tips;
    size_t count;
    struct review_git *git; /* NULL unless the box has written a ref */
};

#define AUTO_REVIEW_COMMITS CLEANUP(review_commits_free) struct review_commits

/* The box and the policy must outlive the result. */
int review_commits_find(struct box *box, const struct policy *policy, struct review_commits *out,
                        struct error *err);
void review_commits_write(const struct review_commits *commits, FILE *out);
/* Adds the list "commits". */
void review_commits_json(const struct review_commits *commits, cJSON *report);
void review_commits_free(struct review_commits *commits);

/* Adds what the box holds of a repository's HEAD, branches and index. Returns whether there is a
 * ref among it. */
bool review_commits_list_state(const struct box_view *view, const struct box_repo *repo,
                               struct strv *paths);
/* Adds "^ID" and a newline for each of the host's refs. */
int review_commits_list_known(const struct workspace *workspace, const struct box_repo *repo,
                              struct buf *out, struct error *err);

/* An apply takes them over in two steps. The first, before anything is written, gives the host the
 * objects and decides where each tip goes; `*plan` is NULL if there is nothing to do, as in an
 * apply of named paths. The second moves the refs and lets the box follow the host again. It and
 * its undo can be repeated, and take a NULL plan, or a NULL box if that is gone. */
int review_commits_prepare(const struct review *review, const struct review_request *request,
                           bool dry_run, cJSON **plan, struct error *err);
int review_commits_finish(const struct workspace *workspace, struct box *box, const cJSON *plan,
                          struct error *err);
int review_commits_undo(const struct workspace *workspace, struct box *box, const cJSON *plan,
                        struct error *err);
