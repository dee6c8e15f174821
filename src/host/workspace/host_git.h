/* git on the host, on the user's own repository. It is given nothing from a box but a pack that it
 * checks and objects out of such a pack, runs no hook, and never looks at the work tree. */
#pragma once

#include "common/git/refs.h"
#include "host/workspace/repo.h"

/* The user's git, free of links, which the caller frees; without one, `*out` stays as it is. None
 * in the workspace counts, and in the home only a whole installation does, since a jail must be
 * able to run it too. */
int host_git_find(const char *workspace, char **out, struct error *err);
/* The folder that such an installation is in, which the caller frees; or NULL. */
char *host_git_prefix(const char *program);

/* `input` and `output` may be NULL. A status other than 0 is an error that quotes git, with the
 * status as its code. */
int host_git(const struct box_repo *repo, const char *const *args, const struct buf *input,
             struct buf *output, struct error *err);
/* The first line that git prints, which the caller frees; NULL if it fails. */
char *host_git_line(const struct box_repo *repo, const char *const *args, const struct buf *input,
                    struct error *err);
/* Whether git exits with 0. */
bool host_git_agrees(const struct box_repo *repo, const char *const *args);
int host_git_refs(const struct box_repo *repo, struct git_refs *out, struct error *err);

/* Cuts what git said down to what an error quotes, and returns that. */
const char *host_git_quote(struct buf *said);
