/* A child of cordon that looks at the host while a jail runs, also between its commands. It has
 * init cover each new credential, tells cordon-net of a renewed login, and lets the user's saves
 * arrive (saves.h). If it ends, so does the jail. */
#pragma once

#include "host/egress/network.h"
#include "host/plan/make.h"
#include "host/sandbox/git_sync.h"

struct host_watch;

struct host_watch_config {
    struct plan_builder *builder;
    const struct jail_plan *plan;
    struct network *network;
    const char *store; /* the folder in which the stacks' paths start */
    int covers;        /* from jail_open_covers(); it stays the caller's to close */
    struct box *box;   /* if saves are to arrive in it; else NULL */
    const struct policy *policy;
};

int host_watch_start(const struct host_watch_config *config, struct host_watch **out,
                     struct error *err);
/* Tells it the layers of each volume, whenever they are to be mounted. */
void host_watch_set_stacks(struct host_watch *watch, const struct jail_stack *stacks, size_t count);
/* Merges what the host has saved, while no jail could hear of it, into the box's own versions of
 * those files. Call it once the jail has been mounted. */
void host_watch_merge_missed(struct host_watch *watch);
/* Adds the paths that it has covered since the last call. */
void host_watch_take_covered(struct host_watch *watch, struct strv *paths);
/* Takes NULL, as do the three above. */
void host_watch_stop(struct host_watch **watch);
/* For a jail that outlives this process: host_watch_stop() then leaves the child, which ends with
 * it. */
void host_watch_let_go(struct host_watch *watch);

/* For any process. Returns once what the host has saved so far has arrived in the box's shared
 * jail, if it has one, and remarks on what could not. */
void host_watch_catch_up(const struct box *box, enum git_sync_mode mode);
/* Tells it that commands may write to a new upper layer. */
void host_watch_note_mount(const struct box *box);
