/* git on the host, on the user's own repository. It is given nothing from a box but a pack that it
 * checks and objects out of such a pack, runs no hook, and never looks at the work tree. */
#pragma once

#include "common/base/buf.h"
#include "host/workspace/repo.h"
#include "review/changes/git.h"

/* `input` and `output` may be NULL. A status other than 0 is an error that quotes git, with the
 * status as its code. */
int review_host_git(const struct workspace *workspace, const struct box_repo *repo,
                    const char *const *args, const struct buf *input, struct buf *output,
                    struct error *err);
/* The first line that git prints, which the caller frees; NULL if it fails. */
char *review_host_git_line(const struct workspace *workspace, const struct box_repo *repo,
                           const char *const *args, struct error *err);

/* The branch that has the valid `name`, or keeps it from being made, as "a" does "a/b" and the
 * other way round. The caller frees it; NULL if there is none. */
char *review_host_git_rival(const struct workspace *workspace, const struct box_repo *repo,
                            const char *name);

/* Checks every object of a pack, adds it to the repository, and makes sure that nothing which the
 * objects in `tips`, one to a line, lead to is missing. */
int review_host_git_take_pack(const struct workspace *workspace, const struct box_repo *repo,
                              const struct buf *pack, const struct buf *tips, struct error *err);
