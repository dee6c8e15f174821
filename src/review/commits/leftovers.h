/* What a box's repository holds outside its refs: in the index, the reflog and git's own folder. */
#pragma once

#include "review/commits/repos.h"

/* Adds the hooks and the stray files in git's folder to the leftovers. It runs no program. */
void review_leftovers_find_files(const struct review_commits *commits, struct review_repo *repo);

/* Whether the next has anything to look at, even if no ref has moved. */
bool review_leftovers_need_git(const struct review_commits *commits, const struct box_repo *repo);
/* Adds the other leftovers and what is staged. A conflict in the index is an obstacle. */
int review_leftovers_find(struct review_commits *commits, struct review_repo *repo,
                          struct error *err);
