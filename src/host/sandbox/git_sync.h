/* Lets a box follow the host's repositories as a second clone would. Its HEAD, refs and index rest
 * on a git layer, and move only here: together with its files, by a step that git makes in a jail.
 * Where git cannot make that step, the box gets its own copy of each file that the host has since
 * committed, and so stays where it was. */
#pragma once

#include "host/policy/policy.h"
#include "host/sandbox/git_state.h"

enum git_sync_mode {
    GIT_SYNC_FOLLOW, /* a box with commits of its own stays on them */
    GIT_SYNC_PULL,   /* they are rebased or merged, so that the host can fast-forward */
};

/* Whether there is anything for git to do in a jail. */
bool git_sync_is_due(struct box *box, enum git_sync_mode mode);
/* The box must be owned, and not mounted. It takes effect whole or not at all. */
int git_sync(struct box *box, const struct policy *policy, enum git_sync_mode mode,
             struct error *err);

/* The user's tools and filters are there, but no network, and no limit meant for other work. It
 * borrows from the other. */
struct policy git_sync_policy(const struct policy *policy);
