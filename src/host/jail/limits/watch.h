/* The watcher: a process on the host that holds the limits which the kernel does not. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

#include <stdint.h>
#include <sys/types.h>

/* Memory that cordon shares with its watcher. Counts only grow. */
struct watch_notes {
    _Atomic uint64_t peak_memory;
    _Atomic uint64_t memory_kills;
    _Atomic uint64_t pids_reached;
    _Atomic uint64_t disk_kills;
    _Atomic uint64_t disk_allowed; /* the limit, or a little above the use at the last kill */
};

/* A limit of 0 is not watched. */
struct watch_config {
    uint64_t memory;
    uint64_t pids;
    bool pids_by_kernel; /* then reaching it is only noted */
    uint64_t disk;
    int64_t disk_offset; /* what the jail has written is this plus the size of `uppers` */
    const struct strv *uppers;
    int proc;
    int user_ns;
    struct watch_notes *notes;
};

/* The watcher runs until it is killed or the caller ends. Returns -1 and sets errno. */
pid_t watch_start(const struct watch_config *config);

/* Whether `used` is more than is allowed. If so, a little more is allowed from now on, so that the
 * next command can tidy up. */
bool watch_disk_exceeded(struct watch_notes *notes, int64_t used);

/* limits_disk.c: the bytes of disk taken by everything below the folders. */
uint64_t watch_measure_folders(const struct strv *folders);
/* Adds to `seen` the deleted files on a volume that a process holds open, and returns the bytes of
 * those that are new to it. `process` is its folder in /proc. */
struct table;
uint64_t watch_measure_deleted(int process, struct table *seen);
