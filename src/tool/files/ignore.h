/* Git's ignore rules: .gitignore files, info/exclude and the user's own list. Paths are absolute.
 * Rules may be used from many threads at once. */
#pragma once

#include <stdbool.h>

/* The rules of one folder, which point at those of the folders above it. */
struct files_ignore;

/* Reads the folder's .gitignore. With no `parent`, the folder is the top of a project, and the
 * rules of its repository are read too. The parent must outlive the result. */
struct files_ignore *files_ignore_load(struct files_ignore *parent, const char *folder);

bool files_ignore_matches(const struct files_ignore *rules, const char *path, bool folder);
/* Whether the repository tracks the file, or something in the folder. */
bool files_ignore_is_tracked(struct files_ignore *rules, const char *path, bool folder);

/* Leaves the parent alone. */
void files_ignore_free(struct files_ignore *rules);
