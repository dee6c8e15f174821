/* git_sync() for a box whose jail is running. The step is made on a fork as always, and what it has
 * changed there is then written into the jail. */
#pragma once

#include "host/saves/saves.h"

struct git_live {
    struct saves_step *request;
    const struct policy *policy;
    int (*open_volume)(void *context, const char *target, bool renew); /* as in saves_config */
    void *context;
};

/* As saves_config.follow_git. */
bool git_live_follow(const struct git_live *job);
