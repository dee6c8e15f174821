/* Paths as text; only path_home() and path_xdg() look at the environment. Functions that return
 * `char *` give it to the caller. */
#pragma once

#include <stdbool.h>

/* Either part may be empty. */
char *path_join(const char *folder, const char *name);
/* The last component, inside `path`. */
const char *path_name(const char *path);
/* All but the last component: "" for "a", "/" for "/a". */
char *path_parent(const char *path);
/* Makes `path` absolute against `folder`, and folds ".", ".." and doubled slashes. */
char *path_absolute(const char *folder, const char *path);

/* The rest of `path` below `folder`: "" if they are the same, NULL if it lies elsewhere. Every
 * relative path lies below "". */
const char *path_below(const char *path, const char *folder);

/* Whether `path` is relative and has no empty, "." or ".." component. */
bool path_is_plain(const char *path);

/* Orders paths so that a folder comes right before all that it holds. */
int path_compare(const char *a, const char *b);

/* Matches a whole path. "*", "?" and "[...]" stay within a component, where they also match a
 * leading dot; a component "**" stands for any number of components. */
bool path_matches(const char *glob, const char *path, bool any_case);

/* $HOME if it is absolute, else the passwd entry's folder, else NULL. */
char *path_home(void);
/* cordon's folder below the XDG `variable`, else below `fallback` in the home; NULL with neither.
 */
char *path_xdg(const char *variable, const char *fallback);
