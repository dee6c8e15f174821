/* The tree for `apply --branch`. git builds it in a jail that has the host's repository and, of the
 * box, only the selected files. */
#pragma once

#include "review/commits/repos.h"

/* It builds on the box's `tip`, or if that is "" on the host's `head`. With `import`, the host
 * gets the objects. The caller frees the tree's id, which stays NULL if there is nothing to add. */
int review_branch_tree(const struct review_commits *commits, const char *head, const char *tip,
                       bool import, char **tree, struct error *err);
