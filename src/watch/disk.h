/* The limit on what a jail adds to the disk. */
#pragma once

#include "common/wire/watch.h"
#include "watch/census.h"

struct disk_watch {
    uint64_t limit;
    struct watch_layers layers;
    int64_t used; /* at the last walk */
    int64_t free; /* in the file system, then */
    int64_t next_walk;
};

/* Kills every command if the limit is passed. */
void disk_check(struct disk_watch *disk, struct census_scope scope, struct watch_notes *notes);
