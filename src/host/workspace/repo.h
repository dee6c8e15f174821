/* The host's git repositories in a workspace, read from their files without running git. Returned
 * strings belong to the caller. */
#pragma once

#include "common/base/strv.h"
#include "host/workspace/workspace.h"

/* The workspace's own repository, or a submodule that is checked out in it. */
struct box_repo {
    char *workspace;
    char *folder;  /* the work tree, relative to the workspace */
    char *git_dir; /* absolute, like the next */
    char *common_dir;
    char *volume;   /* the one that holds both of those */
    char *git_path; /* where they are in it */
    char *common_path;
    struct strv variables; /* further ones for the host's git */
};

struct box_repos {
    struct box_repo *items; /* the workspace's own comes first */
    size_t count;
};

/* What a git folder holds while a command has stopped half-way, and that command. */
struct box_repo_operation {
    const char *mark;
    const char *command;
};

/* The list ends in {0}. */
extern const struct box_repo_operation box_repo_operations[];

#define AUTO_BOX_REPOS CLEANUP(box_repos_free) struct box_repos

struct box_repos box_repos_find(const struct workspace *workspace);
void box_repos_free(struct box_repos *repos);

/* The path that one of git's pointer files holds after `prefix`, resolved; or NULL. */
char *box_repo_pointer(const char *folder, const char *name, const char *prefix);
/* The repository's core.worktree, resolved; or NULL. */
char *box_repo_work_tree(const char *git_dir);

/* Fails if git holds the lock on a file of a git folder for more than a moment. */
int box_repo_check_lock(const char *folder, const char *name, struct error *err);
