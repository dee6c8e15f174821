/* Lets what the user saves on the host arrive in a running jail. It belongs to the process of
 * sandbox/watch.h, which calls it when saves_fds() stir or saves_timeout() has passed. */
#pragma once

#include "common/wire/plan.h"
#include "host/box/live.h"
#include "host/policy/policy.h"

#include <poll.h>

/* A step by which the box follows the host's repositories. */
struct saves_step {
    struct box *box;
    struct box_live *live;
    bool retries;     /* also if the host has not moved since the box stayed behind */
    struct strv held; /* gets the folder of each in which the box stays behind a new commit */
    struct buf *news;
};

struct saves_config {
    const struct workspace *workspace;
    const char *box;
    const char *state_dir;
    const struct policy *policy;
    const struct jail_plan *plan;
    /* Brings the plan and the jail up to date with the workspace's secrets. */
    void (*hide_secrets)(void *context);
    /* The jail's tree of the volume at a path, or -1. With `renew`, it first drops cached names. */
    int (*open_volume)(void *context, const char *target, bool renew);
    /* Returns false if that has to wait. */
    bool (*follow_git)(void *context, struct saves_step *step);
    void *context;
    struct replica_view view; /* if the plan has a root */
};

struct saves;

/* Starts watching. Returns NULL if the box cannot be opened, or has no jail at the moment. */
struct saves *saves_start(const struct saves_config *config);
/* Call it once the jail has been mounted anew. */
void saves_note_mount(struct saves *saves);

/* Tells it of a save from before the jail was mounted. The path is relative to the workspace. */
void saves_add(struct saves *saves, const char *path);

enum { SAVES_FDS = 2 };
void saves_fds(const struct saves *saves, struct pollfd polled[SAVES_FDS]);
/* If it has to scan, that may be too seldom for secrets. */
bool saves_hears_all(const struct saves *saves);
/* As poll() takes it. */
int saves_timeout(const struct saves *saves);

/* Takes note of what has happened, and lets in what has settled. */
void saves_tend(struct saves *saves);
/* Lets in all that it can at once, and adds a line for each thing that the user should know. */
void saves_catch_up(struct saves *saves, bool pulls, struct buf *news);
