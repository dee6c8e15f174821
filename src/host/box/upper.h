/* The upper layer of an owned box, for whoever runs a jail on it:
 *
 *     box_upper_prepare, mount, box_upper_start, commands..., unmount, box_upper_seal, and again.
 */
#pragma once

#include "host/box/box.h"

struct box_upper;

struct box_upper_volume {
    const char *name;
    const char *source; /* the host's folder beneath, or NULL */
    bool records_bases;
    const struct strv *hidden; /* host paths that the jail is not shown as they are */
};

/* Paths relative to box_upper_store(). */
struct box_upper_paths {
    char *upper;
    char *work;
    struct strv lowers; /* newest first */
};

/* `step` describes work that is sealed after a kill. The arguments are copied, except the box. */
struct box_upper *box_upper_new(struct box *box, const struct box_upper_volume *volumes,
                                size_t count, const struct box_step *step);
void box_upper_free(struct box_upper *upper);

/* Adds to the hidden paths of a volume, for this mount and later ones. */
void box_upper_hide(struct box_upper *upper, const char *volume, const char *path);

const char *box_upper_store(const struct box_upper *upper);
/* While a copy of this descriptor is open, the box stays owned. */
int box_upper_lock_fd(const struct box_upper *upper);

/* Makes the folders, and gives the paths for each volume; they are valid until the next call. */
int box_upper_prepare(struct box_upper *upper, const struct box_upper_paths **paths,
                      struct error *err);
/* Call it before the first command: a host file that changes from now on has no known merge base.
 * `cgroup` holds the commands, or is NULL. */
int box_upper_start(struct box_upper *upper, const char *cgroup, struct error *err);

/* Whether sealing could make a snapshot. It may be asked while the layer is mounted. */
bool box_upper_is_touched(const struct box_upper *upper);
/* Both return 1 if they made a snapshot, else 0. The first copies the layer and leaves it in use.
 */
int box_upper_copy(struct box_upper *upper, const struct box_step *step, struct error *err);
int box_upper_seal(struct box_upper *upper, const struct box_step *step, struct error *err);
/* The space that all such copies have taken so far. */
uint64_t box_upper_copied_bytes(const struct box_upper *upper);
