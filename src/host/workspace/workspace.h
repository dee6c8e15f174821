/* Finding the project folder. Nothing here runs git or trusts what a repository points to. */
#pragma once

#include "common/base/error.h"

/* The name of its volume in a box. */
#define BOX_WORKSPACE "workspace"

/* Paths are absolute and free of links. */
struct workspace {
    char *root;       /* the enclosing git work tree, else `cwd` */
    char *cwd;        /* where the user is */
    char *git_dir;    /* NULL outside a repository */
    char *common_dir; /* differs from git_dir in a linked worktree */
};

#define AUTO_WORKSPACE CLEANUP(workspace_free) struct workspace

/* `folder` is where to start, or NULL for the current one. */
int workspace_find(const char *folder, struct workspace *out, struct error *err);
struct workspace workspace_copy(const struct workspace *workspace);
void workspace_free(struct workspace *workspace);
