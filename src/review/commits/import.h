/* Objects on their way from a box to the host. */
#pragma once

#include "review/commits/repos.h"

/* Starts `commits->git`, unless it is running. */
int review_import_open_jail(struct review_commits *commits, struct error *err);
/* Runs git there, in a repository, and returns its status. */
int review_import_ask(const struct review_commits *commits, const struct box_repo *repo,
                      const char *const *args, struct buf *output, struct error *err);
/* Has git in the jail pack what the "ID" and "^ID" lines stand for. Returns 1 if it cannot. */
int review_import_pack(const struct review_commits *commits, const char *folder,
                       const struct buf *range, struct buf *pack, struct error *err);
/* Checks every object of a pack, adds it to the repository, and makes sure that nothing which the
 * objects in `tips`, one to a line, lead to is missing. */
int review_import_take_pack(const struct box_repo *repo, const struct buf *pack,
                            const struct buf *tips, struct error *err);

/* Makes what the refs lead to readable in `repo->checked`, and writes nothing to the host's
 * repository. A pack that the host's git refuses is an obstacle, and makes the refs unreadable. */
int review_import_check(struct review_commits *commits, struct review_repo *repo,
                        struct error *err);
/* Gives the host's repository those objects, and the LFS objects that the new commits name. */
int review_import_objects(const struct review_commits *commits, const struct box_repo *repo,
                          const struct buf *pack, const struct buf *tips, const struct buf *known,
                          struct error *err);

/* Whether a setting of the user's, such as commit.gpgsign, asks for signatures. */
bool review_import_wants_signing(const struct box_repo *repo, const char *setting);
/* Makes a signed copy of each new commit that the imported `id` leads to, and of `id` itself if it
 * is a tag. `copies` maps each id to its copy's, and is for all calls on one repository. */
int review_import_sign(const struct review_repo *repo, const char *id, struct git_refs *copies,
                       struct error *err);
