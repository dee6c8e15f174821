/* Which inode some of the host's paths had before a jail was mounted. A folder's times cannot tell
 * a rename from a change of its entries, so this is how a scan knows that a folder which changed
 * during a command is still the one that the jail saw. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct box_listing;

/* Holds on to the folder and to git's index, which git never rewrites in place. Where there is no
 * index, it lists the top of the folder instead. `git_dir` may be NULL. */
struct box_listing *box_listing_take(const char *root, const char *git_dir);
/* For a jail that outlives this process: leaves a copy of the index in a folder, if it can. */
void box_listing_save(const struct box_listing *listing, int folder, int64_t started_ns);
/* For a process that did not start the jail: git's index if it is older than the mount, or else
 * such a copy. */
struct box_listing *box_listing_recover(const char *git_dir, int folder, int64_t started_ns);
void box_listing_free(struct box_listing *listing);

/* The folder that was listed, wherever it is now; or -1. */
int box_listing_root(const struct box_listing *listing);

/* False means only that it is not known. Both take NULL. */
bool box_listing_had(struct box_listing *listing, const char *path);
bool box_listing_is_same_folder(struct box_listing *listing, int root, const char *path,
                                int64_t started_ns);
