/* A replica: a real copy of what a jail's mounts would show, for a jail that can have none. The
 * jail's path P lies at ROOT/P. Filling a replica stands for mounting. Capturing it writes what the
 * commands changed to the box's upper layer, as OverlayFS would have.
 *
 * A workspace keeps as many replicas as it has had jails at once, and any box can use any of them,
 * since filling copies only what differs. */
#pragma once

#include "common/base/error.h"
#include "common/wire/plan.h"

struct replica;

/* Takes a replica that no jail uses, if possible the one that this box had last. `store` is the
 * workspace's folder in the state folder. */
int replica_open(const char *store, const char *box, struct replica **out, struct error *err);
/* With `abandon`, what has not been captured never will be. Takes NULL. */
void replica_close(struct replica *replica, bool abandon);

const char *replica_root(const struct replica *replica);
/* For a path in any replica, the path that it stands for, within the same string; else itself. */
const char *replica_strip_root(const char *path);
/* While a copy of this descriptor is open, the replica is in use. */
int replica_lock_fd(const struct replica *replica);
/* Whoever finds the replica unused and not captured kills the processes with this mark, and removes
 * the folder `tmp`. */
void replica_set_jail(struct replica *replica, uint64_t mark, const char *tmp);

struct replica_view {
    const struct jail_plan *plan;    /* whose root is the replica's */
    const struct jail_stack *stacks; /* relative to the store's layers */
    const char *repository;          /* git's common folder, or NULL */
    /* Whether git tracks a path of the host. */
    bool (*is_tracked)(void *context, const char *path);
    void *context;
    int64_t searched_ns; /* for a refresh: a file that the host changed later may be a secret */
};

/* With no process running, makes the replica show the view. Git's objects are not copied; the
 * host's folders of them, which the jail must be able to read, are added to `borrowed`. */
int replica_fill(struct replica *replica, const struct replica_view *view, struct strv *borrowed,
                 struct error *err);

/* While the jail on the upper layer `top` runs, lets the host's changes to one of its volumes show
 * where the box has no say, as a new mount would. The view's stacks are not used. */
int replica_refresh(const char *store, const char *top, const struct replica_view *view,
                    const char *target, struct error *err);

/* Notes that the host has these paths of the workspace by now, so that deleting one takes a
 * whiteout. */
int replica_note_beneath(const char *store, const char *top, const char *workspace,
                         const struct strv *paths, struct error *err);

/* Brings the upper layer `top` in step with the replica that was filled for it, if there is one.
 * Unless it `is_live`, no process is left, and this ends the replica's tie to that layer. */
int replica_capture(const char *store, const char *top, bool is_live, struct error *err);

/* The root of the replica that was filled for `top`, which the caller frees; or NULL. No file that
 * a command has yet to change there has a ctime as late as `*filled_ns`. */
char *replica_find(const char *store, const char *top, int64_t *filled_ns);

/* Removes the unused replicas that `box` had last, or with NULL all unused ones. */
int replica_remove(const char *store, const char *box, struct error *err);
