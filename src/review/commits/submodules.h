/* Checkouts that the box has made, moved or removed inside the workspace. The `.git` file of each
 * points into the box's repository, and would point to nothing on the host. */
#pragma once

#include "review/commits/repos.h"

/* Such a folder is applied whole or not at all, and a linked worktree never is. */
void review_submodules_select(struct review_commits *commits);
/* Makes the repository of each new submodule that is selected, as a clone of the box's, and adds it
 * to the plan. */
int review_submodules_import(struct review_commits *commits, cJSON *plan, struct error *err);
/* As `git submodule init` and `deinit` do with the settings of the repository above. */
int review_submodules_register(const struct workspace *workspace, const cJSON *plan, bool is_active,
                               struct error *err);
