/* The tree for `apply --branch`. git builds it in a jail that has the host's repository and, of the
 * box, only the selected files. */
#pragma once

#include "host/workspace/repo.h"
#include "review/changes/changes.h"

/* `parent` is NULL before the first commit. With `import`, the host gets the objects. The caller
 * frees the tree's id. */
int review_branch_tree(const struct review *review, const struct review_request *request,
                       const struct box_repos *repos, const char *parent, bool import, char **tree,
                       struct error *err);
