/* What a jail will hold, as data. The host computes it and init carries it out.
 * A plan owns everything that it points to. */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"

#include <stdint.h>
#include <sys/types.h>

/* One entry of the layer that is generated at each start, right above the host's folder. Missing
 * parents are made with the mode and times of the host's. */
struct jail_generated {
    enum {
        JAIL_GENERATED_HIDE,
        JAIL_GENERATED_FILE,
        JAIL_GENERATED_FOLDER,
        JAIL_GENERATED_OWN, /* the host's entry as it is at each mount, copied so that it is the
                             * user's
                             */
        JAIL_GENERATED_LINK,
    } kind;
    char *path;         /* relative to the volume */
    mode_t mode;        /* of a file or folder */
    struct buf content; /* of a file, or a link's target */
    char *reason;       /* why it is there, for people; or NULL. Init is not told. */
};

/* A folder whose changes go to layers that the caller supplies. */
struct jail_volume {
    char *name;       /* "workspace", "home", else the host's path; the same at every start */
    char *source;     /* the host's folder beneath the layers; NULL for the private home */
    struct strv base; /* in its place, an image's layers: absolute folders, the newest first */
    struct jail_generated *generated;
    size_t generated_count;
    bool is_toolchain; /* the user did not name it, so a tier that copies volumes may link to it */
};

enum jail_mount_kind {
    JAIL_MOUNT_READ_ONLY, /* binds `source`, a file or a folder with all mounts below it */
    JAIL_MOUNT_WRITABLE,  /* binds `source`, which lies in cordon's state folder */
    JAIL_MOUNT_VOLUME,
    JAIL_MOUNT_TMPFS,  /* empty and writable, with `mode` and `size` */
    JAIL_MOUNT_MASK,   /* covers a folder inside a read-only bind with an empty one */
    JAIL_MOUNT_FILE,   /* a read-only file holding `content`; it may cover one inside a bind */
    JAIL_MOUNT_LINK,   /* a symbolic link to `source` */
    JAIL_MOUNT_DEVICE, /* binds `source`, a device node that the user granted */
    JAIL_MOUNT_PROC,
    JAIL_MOUNT_DEV, /* the harmless devices and a private /dev/pts */
};

struct jail_mount {
    enum jail_mount_kind kind;
    char *target; /* absolute, with no link among its parents inside the jail */
    char *source;
    size_t volume; /* an index into the plan's volumes */
    struct buf content;
    mode_t mode;
    uint64_t size;
    bool no_sockets; /* in a read-only folder, sockets and FIFOs are to lead nowhere */
    char *reason;    /* as of a generated entry */
};

/* Mounts are ordered parents first. Whoever carries them out makes the mount points; one that lies
 * in a volume goes into the generated layer, so that it is never a change. */
struct jail_plan {
    struct jail_mount *mounts;
    size_t mount_count;
    struct jail_volume *volumes; /* the first is the workspace */
    size_t volume_count;
    struct strv env; /* NAME=VALUE */
    char *home;
    char *cwd;
    char
        *root; /* for a jail that has no mounts, the folder in which they are laid out; else NULL */
};

/* The layers of one volume, as paths relative to the store. They hold no comma, colon or backslash.
 */
struct jail_stack {
    char *upper;
    char *work;         /* exists; whatever an earlier mount left in it is the jail's to clear */
    struct strv lowers; /* newest first; may be empty */
};

#define AUTO_JAIL_PLAN CLEANUP(jail_plan_free) struct jail_plan

/* Adds a mount in its place in the order. The result is valid until the next addition. */
struct jail_mount *jail_plan_add(struct jail_plan *plan, enum jail_mount_kind kind,
                                 const char *target, const char *source);
void plan_add_volume(struct jail_plan *plan, const char *name, const char *target,
                     const char *source);
/* Adds or empties the generated entry for a real path below a volume's mount. */
struct jail_generated *plan_add_generated(struct jail_plan *plan, const struct jail_mount *mount,
                                          const char *path);
/* Sets or replaces a variable; a NULL value removes it. */
void jail_plan_set_env(struct jail_plan *plan, const char *name, const char *value);
/* NULL if unset. */
const char *jail_plan_get_env(const struct jail_plan *plan, const char *name);

/* The mount that `path` lies in, or NULL for the root. Valid until the next addition. */
const struct jail_mount *jail_plan_mount_at(const struct jail_plan *plan, const char *path);

/* The volume that is mounted on "/", or NULL unless the jail is in an image. */
const struct jail_volume *jail_plan_image(const struct jail_plan *plan);

/* The path by which commands reach one that the plan speaks of. The caller frees it. */
char *jail_plan_locate(const struct jail_plan *plan, const char *path);

/* Puts a file at a path that has no link among its parents: as a generated entry if that lies in a
 * volume, else as a mount. It takes the place of one that was put there before. */
void jail_plan_put_file(struct jail_plan *plan, const char *path, const struct buf *content,
                        mode_t mode);

void jail_plan_free(struct jail_plan *plan);
