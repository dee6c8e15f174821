/* What git did in a box, and its way to the host. `.git` is never copied: git in a throwaway jail
 * packs the commits, and the host's git checks the pack and moves the refs. */
#pragma once

#include "common/base/json.h"
#include "review/changes/changes.h"

#include <stdio.h>

struct review_commits;

/* In place of review_open(). Where that compares the host with the present box, the box first pulls
 * the host's commits; unless it is owned, a fork does, which is then the review's box. The files of
 * work on another branch are left out, unless the request names paths. For any other comparison
 * `*out` stays NULL, which all of the following take. Close the review first. */
int review_commits_open(struct box *box, bool is_owned, const struct review_request *request,
                        struct review *review, struct review_commits **out, struct error *err);
void review_commits_close(struct review_commits **commits);

/* Whether git in the box has anything that would go with the box. */
bool review_commits_any(const struct review_commits *commits);
void review_commits_write(const struct review_commits *commits, FILE *out);
void review_commits_json(const struct review_commits *commits, cJSON *report);
/* How a running box that is behind gets the host's files, which the caller frees; or NULL if its
 * commits are on top of the host's by now. */
char *review_commits_way_to_follow(const struct review_commits *commits);
/* Adds what the commits bring that the review's files do not, as "# " lines for a patch. */
int review_commits_add_patch(const struct review_commits *commits, struct buf *out,
                             struct error *err);

/* Fails if the box is in a state that no apply can carry over. */
int review_commits_check(const struct review_commits *commits, struct error *err);
/* An apply takes them over in two steps. The first, before anything is written, gives the host the
 * objects and decides where each ref goes; `*plan` is NULL if there is nothing to do. The second
 * moves the refs. It and its undo can be repeated, and take a NULL plan, or a NULL box. */
int review_commits_prepare(struct review_commits *commits, bool sign, bool dry_run, cJSON **plan,
                           struct error *err);
int review_commits_finish(const struct workspace *workspace, struct box *box, const cJSON *plan,
                          struct error *err);
int review_commits_undo(const struct workspace *workspace, struct box *box, const cJSON *plan,
                        struct error *err);
/* Fails if the host has built on the applied commits or left their branch. Taking back only their
 * files would leave a work tree that reverts them. */
int review_commits_check_undo(const struct workspace *workspace, const cJSON *plan,
                              struct error *err);
/* Fails if git's locks would stop a plan or its undo. */
int review_commits_check_locks(const struct workspace *workspace, const cJSON *plan,
                               struct error *err);
