/* The steps of data/git-follow.sh, for one repository in a jail. Each returns 0, or -1 if the jail
 * failed, or 1 if git could not make the step; `failure` then says why. Commits are ids, or "". */
#pragma once

#include "common/git/refs.h"
#include "host/sandbox/sandbox.h"
#include "host/workspace/repo.h"

#define GIT_STEP ((const struct box_step){"sync", "follow the host's repository", NULL})

struct git_step {
    struct sandbox *sandbox;
    struct box *box;
    const struct box_repo *repo;
    struct box_view git; /* the repository's volume, before any step */
    struct buf script;
    struct strv conflicts; /* the paths that the last step could not merge */
    char *failure;
    struct error *err;
};

int git_step_open(struct sandbox *sandbox, struct box *box, const struct box_repo *repo,
                  struct git_step *out, struct error *err);
void git_step_free(struct git_step *step);

/* `args` is a function of the script, or a program, and its arguments. */
int git_step_run(struct git_step *step, const char *const *args, const struct buf *input,
                 struct buf *output);
int git_step_refs(struct git_step *step, struct git_refs *out);
/* Whether git can no longer read all of a commit's files. */
bool git_step_is_lost(struct git_step *step, const char *commit);

/* Returns the snapshot to go back to after a failure. */
int git_step_begin(struct git_step *step);
int git_step_go_back(struct git_step *step, int snapshot);

/* Replaces `fork` and `target` with what the script's `join` prints. */
int git_step_join(struct git_step *step, const char *base, const char *box, const char *host,
                  const char *ref, bool pull, char **fork, char **target);
/* As `git stash; git pull; git stash pop` for the files. `shown` is the host's commit that the box
 * has been seeing. Each file that is left changed has the host's present one as its merge base. */
int git_step_merge_files(struct git_step *step, const char *shown, const char *fork,
                         const char *box, const char *host);
/* The same for the index. `old` and `new` are git layers, and a NULL `old` stands for `fork`. Sets
 * `*has_own` if the result is not the host's index. */
int git_step_merge_index(struct git_step *step, const char *fork, const char *old, const char *new,
                         bool *has_own);
/* Keeps the host's commits since `shown` out of the box's files, in a way that is no change. */
int git_step_hold(struct git_step *step, const char *shown, const char *host);
