/* Changing a tree from outside while a jail works in it, without losing what the jail writes. `top`
 * is the tree as the jail sees it, so its watchers hear of each change. No link is followed. */
#pragma once

#include "host/box/layers/view.h"

/* The largest file that is read. */
enum { EDIT_MAX = 64 << 20 };

/* What is at a path. */
struct edit_version {
    struct box_node node;
    struct buf content; /* of a file, or a link's target */
    bool is_unread;     /* it is too large, or may not be read */
    struct stat st;     /* as it was after reading */
};

#define AUTO_EDIT_VERSION CLEANUP(edit_version_free) struct edit_version

/* A path that lies on another mount than `top` is BOX_SPECIAL. */
void edit_read(int top, const char *path, struct edit_version *out);
void edit_version_free(struct edit_version *version);
/* By type and content. What is unread equals nothing. */
bool edit_is_same(const struct edit_version *a, const struct edit_version *b);

/* Puts `new` in the place of `old`, which must be empty if it is a folder. Returns -1 and sets
 * errno: EAGAIN if something else is there by now, or a process has the file open for writing. */
int edit_replace(int top, const char *path, const struct edit_version *old,
                 const struct edit_version *new);
/* The same, but never in place, for a file that a process may have mapped. */
int edit_swap(int top, const char *path, const struct edit_version *old,
              const struct edit_version *new);
/* Lets watchers hear of the deletion of a file that the tree no longer shows. */
void edit_announce_deletion(int top, const char *path);

/* Gives `ours` with what has changed from `base` to `theirs`. Returns false if they conflict. */
bool edit_merge(const struct edit_version *base, const struct edit_version *ours,
                const struct edit_version *theirs, struct edit_version *out);
