/* How a box stands to the host's repositories. Each snapshot keeps its own. */
#pragma once

#include "common/base/json.h"
#include "common/wire/plan.h"
#include "host/sandbox/git_layer.h"

/* As a base: no value is known that both sides had. */
#define GIT_BASE_UNKNOWN "?"

struct git_state {
    const struct box *box;
    struct box_repos repos;
    char *layer; /* the git layer beneath the box; NULL before the first run, and in format 1 */
    char *seen;  /* the one that the box last caught up with, as far as it could */
    /* For each repository in which it could not: "commit", the host's commit whose files it sees,
     * and "refs", each base that is not as in `seen`. */
    cJSON *behind;
    bool is_due; /* it should try again although the host has not moved */
};

#define AUTO_GIT_STATE CLEANUP(git_state_free) struct git_state

/* The box must outlive the result. */
struct git_state git_state_read(const struct box *box);
/* The box must be owned. */
int git_state_write(const struct git_state *state, struct box *box, struct error *err);
void git_state_free(struct git_state *state);

/* From now on the box is the host as a layer has it, with no git of its own. */
void git_state_reset(struct git_state *state, const char *layer);

/* The base of each ref: the host's value that the box's own is derived from. A side that differs
 * from the base has moved the ref. Returns false if there are none. */
bool git_state_bases(const struct git_state *state, const struct box_repo *repo,
                     struct git_refs *out);
void git_state_set_base(struct git_state *state, const struct box_repo *repo, const char *ref,
                        const char *value);
/* NULL if the box sees the files of the commit in `seen`. */
const char *git_state_commit(const struct git_state *state, const struct box_repo *repo);
void git_state_set_commit(struct git_state *state, const struct box_repo *repo, const char *commit);
/* Whether the box's refs may differ from those in `seen` although it has written none. */
bool git_state_is_behind(const struct git_state *state, const struct box_repo *repo);

/* The host's branch and commit as format 1 noted them, each "" if unknown. The caller frees both.
 */
void git_state_recall(const struct box *box, const struct box_repo *repo, char **ref,
                      char **commit);

/* The name under which the box keeps a repository that lies outside the workspace, and the git
 * layer for a volume as a path from the store. Both may be NULL, and the caller frees them. */
char *git_state_volume(const struct box *box);
char *git_state_lower(const struct box *box, const struct jail_volume *volume);

/* Whether an entry is only there to keep a later commit of the host's out of the box's files. */
bool git_state_is_copy(const struct box_view *files, const struct box_entry *entry);
/* The command that the box has left half-way in a repository, such as "merge"; or NULL. */
const char *git_state_operation(const struct box_view *view, const struct box_repo *repo);
/* Adds a file, such as "HEAD", of each linked worktree that the box has made, without its newline.
 */
void git_state_list_worktrees(const struct box_view *view, const struct box_repo *repo,
                              const char *name, struct strv *out);
/* Adds the commits that the box has made on a detached HEAD, and has then switched away from. */
void git_state_list_left(const struct box_view *view, const struct box_repo *repo,
                         struct strv *ids);
