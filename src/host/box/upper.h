/* The top layer of an owned box, for whoever runs a jail on it:
 *
 *     box_top_prepare, box_top_start, commands..., box_top_seal, and again.
 *
 * The layer is mounted after the first, and no process may be left on it at the last. */
#pragma once

#include "host/box/box.h"

struct box_top;

struct box_top_volume {
    const char *name;
    const char *source; /* the host's folder beneath, or NULL */
    bool records_bases;
    const struct strv *hidden; /* host paths that the jail is not shown as they are */
};

/* Paths relative to box_top_store(). */
struct box_top_paths {
    char *upper;
    char *work;
    struct strv lowers; /* newest first */
};

/* `step` describes work that is sealed after a kill. The arguments are copied, except the box. */
struct box_top *box_top_new(struct box *box, const struct box_top_volume *volumes, size_t count,
                            const struct box_step *step);
void box_top_free(struct box_top *top);

const char *box_top_store(const struct box_top *top);
/* While a copy of this descriptor is open, the box stays owned. */
int box_top_lock_fd(const struct box_top *top);

/* Makes the folders, and gives the paths for each volume; they are valid until the next call. */
int box_top_prepare(struct box_top *top, const struct box_top_paths **paths, struct error *err);
/* Call it before the first command: a host file that changes from now on has no known merge base.
 * `cgroup` holds the commands, or is NULL. */
int box_top_start(struct box_top *top, const char *cgroup, struct error *err);

/* Whether sealing could make a snapshot. It may be asked while the layer is mounted. */
bool box_top_is_touched(const struct box_top *top);
/* Both return 1 if they made a snapshot, else 0. The first copies the layer and leaves it in use.
 */
int box_top_copy(struct box_top *top, const struct box_step *step, struct error *err);
int box_top_seal(struct box_top *top, const struct box_step *step, struct error *err);
