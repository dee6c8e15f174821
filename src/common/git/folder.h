/* The files that lead from a work tree to its repository, as gitrepository-layout(5) describes
 * them. Paths are returned as they are written there, with no link resolved, and belong to the
 * caller. Whoever can write to the work tree chooses them. */
#pragma once

#include <stddef.h>

/* The path that a file of one line holds after `prefix`, joined to `folder`; or NULL. */
char *git_read_pointer(const char *folder, const char *name, const char *prefix);
/* TREE/.git, or where that points if it is a file. */
char *git_folder_of(const char *tree);
/* The folder with the objects, refs and settings: `git_dir` itself, except in a linked worktree. */
char *git_common_folder(const char *git_dir);
/* The repository's core.worktree, or NULL. */
char *git_work_tree(const char *git_dir);
/* The bytes in an object id: 20 or 32. */
size_t git_hash_length(const char *common_dir);
