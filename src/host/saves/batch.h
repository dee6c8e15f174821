/* The paths that have changed on the host and are yet to arrive in the jail, and how each does. */
#pragma once

#include "common/base/table.h"
#include "host/saves/arrival.h"
#include "host/saves/saves.h"
#include "host/secrets/rules.h"

struct batch_path {
    int marks;      /* see folders.h */
    uint64_t stamp; /* of what was searched for secrets; 0 before that */
};

struct batch {
    const struct saves_config *config;
    struct box_live *live;
    int host;
    struct secret_rules rules;
    struct table paths; /* absolute, to a struct batch_path */
    struct table built; /* folders that are named like build outputs, to whether they are */
    struct table modes; /* from folders of the upper layer to the host's st_mode that they took */
    struct table conflicts;
    struct buf news;
};

enum batch_kind {
    BATCH_WORK, /* a file of the work tree */
    BATCH_BULK, /* among dependencies or build outputs: it is to show, but need not wake anybody */
    BATCH_OBJECT,
    BATCH_GIT_SETTING,
    BATCH_GIT_REF, /* these two are left to saves_step */
    BATCH_GIT_OTHER,
};

enum batch_kind batch_kind_of(struct batch *batch, const char *path);
/* For a path relative to the workspace. */
bool batch_is_hidden(const struct batch *batch, const char *path);
void batch_note_mode(struct batch *batch, const char *folder, mode_t mode);
void batch_add(struct batch *batch, const char *path, int marks);
/* Call it before each search for secrets: only what has not changed since may arrive. */
void batch_stamp(struct batch *batch);

/* Between box_live_begin() and box_live_end(). Leaves in the batch what has to wait, which with
 * `only_git` is all of the work tree. */
void batch_deliver(struct batch *batch, bool only_git);
/* There too: lets a replica show what a mount would show of the host by itself. */
void batch_refresh(const struct batch *batch);
