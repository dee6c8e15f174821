/* The host's git repositories in a workspace, read from their files without running git. Returned
 * strings belong to the caller. */
#pragma once

#include "host/workspace/workspace.h"

#include <stdint.h>

/* The workspace's own repository, or a submodule that is checked out in it. */
struct box_repo {
    char *folder;  /* the work tree, relative to the workspace */
    char *git_dir; /* absolute, like the next */
    char *common_dir;
    char *volume;   /* the one that holds both of those */
    char *git_path; /* where they are in it */
    char *common_path;
};

struct box_repos {
    struct box_repo *items; /* the workspace's own comes first */
    size_t count;
};

struct box_repo_state {
    char *ref;     /* the branch that HEAD names; NULL if it is detached */
    char *commit;  /* NULL before the first commit, and in a reftable repository */
    int64_t index; /* differs once the index has been written */
    bool is_reftable;
};

#define AUTO_BOX_REPOS CLEANUP(box_repos_free) struct box_repos
#define AUTO_BOX_REPO_STATE CLEANUP(box_repo_state_free) struct box_repo_state

/* What a git folder holds during a merge, a rebase and the like. The list ends in NULL. */
extern const char *const box_repo_operation_marks[];

struct box_repos box_repos_find(const struct workspace *workspace);
void box_repos_free(struct box_repos *repos);

struct box_repo_state box_repo_look(const struct box_repo *repo);
void box_repo_state_free(struct box_repo_state *state);

/* The present state of them all, as a box's note; and one repository's state out of such a note. */
char *box_repos_note(const struct box_repos *repos);
bool box_repo_recall(const struct box_repo *repo, const char *note, struct box_repo_state *out);

/* The path that one of git's pointer files holds after `prefix`, resolved; or NULL. */
char *box_repo_pointer(const char *folder, const char *name, const char *prefix);
/* The repository's core.worktree, resolved; or NULL. */
char *box_repo_work_tree(const char *git_dir);
