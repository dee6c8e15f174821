/* What the parts of init that carry out a plan share while they do. */
#pragma once

#include "common/base/error.h"
#include "common/wire/plan.h"
#include "common/wire/step.h"

/* A tmpfs that holds the new root and the generated layers. It must cover nothing that a plan could
 * name, and no plan takes anything from the host's /proc. */
#define BUILD_STAGE "/proc/fs"
#define BUILD_ROOT BUILD_STAGE "/root"

struct build {
    const struct jail_plan *plan;
    const struct jail_stack *stacks; /* relative to the current folder */
    int *kept;                       /* for each mount: a detached tmpfs to put back, or -1 */
    int *generated;                  /* for each volume: gets its generated layer */
    int root;
    /* Mount points lie beneath the sealed layers, where they alter nothing that the box holds. If
     * the box has put something else in the place of one, a second try has them on top. */
    bool points_on_top;
    bool obstructed;
    struct strv to_seal; /* mounts that become read-only once they hold their mount points */
    enum diagnose_step step;
};

/* The mount in which the one at `index` lies, or NULL for the root. */
const struct jail_mount *build_holder(const struct jail_plan *plan, size_t index);
/* 1 if the mount needs a folder to go on, 0 if a file, -1 if its source has gone from the host. */
int build_needs_folder(const struct jail_mount *mount);

/* Mounts on `path`, which is the mount's target below BUILD_ROOT. */
int build_volume(struct build *build, const struct jail_mount *mount, const char *path,
                 struct error *err);
/* Mounts a host's folder on `path` as a read-only overlay, through which no socket or FIFO works.
 * Returns -1 and sets errno. */
int build_read_only_overlay(const char *source, const char *path);

int build_device(struct build *build, const struct jail_mount *device, const char *path,
                 struct error *err);

/* These two are in every plan. */
int build_proc(enum diagnose_step *step, struct error *err);
int build_dev(struct error *err);
