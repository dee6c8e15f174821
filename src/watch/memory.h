/* The limit on memory: what the commands have mapped, and the files that they keep in memory. */
#pragma once

#include "common/base/table.h"
#include "common/wire/watch.h"
#include "watch/census.h"

struct memfd {
    char *holder; /* the first process that was found to have it open */
    uint64_t bytes;
};

/* Those files, as last measured. */
struct memory_files {
    struct memfd *memfds;
    size_t memfd_count;
    uint64_t unheld; /* in a tmpfs or a System V segment, which outlast every process */
    uint64_t total;
    struct table counted; /* "DEVICE" of a tmpfs or "DEVICE INODE" of a memfd, as smaps has them */
};

struct memory_watch {
    uint64_t limit;
    struct strv tmpfs;     /* paths in the jail */
    int segments;          /* the jail's /proc/sysvipc/shm */
    int64_t machine_shmem; /* when the files were last measured */
    struct memory_files files;
};

/* Kills the largest processes until the limit holds, and returns how much is then in use. */
uint64_t memory_check(struct memory_watch *memory, struct census *census,
                      struct watch_notes *notes);
