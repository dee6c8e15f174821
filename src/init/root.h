/* The tree that commands see. It has a mount namespace of its own, with nothing of the host's in it
 * but what the plan lists. Init keeps a way back to a namespace that mirrors the host, and builds
 * the tree anew from there each time that the layers change. */
#pragma once

#include "common/base/error.h"
#include "common/wire/plan.h"
#include "common/wire/step.h"

struct root {
    const struct jail_plan *plan;
    const char *store;
    int outside; /* the namespace that mirrors the host */
    int *kept;   /* for each mount: a detached copy of its tmpfs once a tree has ended, else -1 */
    int *generated; /* for each volume: its generated layer, or -1 */
    bool entered;
};

int root_open(struct root *root, const struct jail_plan *plan, const char *store,
              struct error *err);
/* Builds the tree and moves into it. On failure `step` tells how far it came. */
int root_enter(struct root *root, const struct jail_stack *stacks, enum diagnose_step *step,
               struct error *err);
/* Makes a volume look again at its lower layers, for the names that are not in use. The kernel does
 * not promise this, so nothing that must be hidden may rely on it. */
void root_drop_cached_names(const struct jail_mount *volume);
/* These two return -1 and set errno. */
int root_open_volume(const struct jail_mount *volume);
/* Binds a path of the host's read-only, until the tree ends. */
int root_show(const struct root *root, const char *target, const char *source);
/* With no other process left in it, this is the end of the tree and its overlays. */
int root_leave(struct root *root, struct error *err);
