/* Between cordon and cordon-watch, the helper that holds the limits which the kernel does not. It
 * gets one CHANNEL_SETUP, then a CHANNEL_MOUNT whenever the layers change, and answers neither. */
#pragma once

#include "common/wire/channel.h"

/* Memory that the two share. Counts only grow. */
struct watch_notes {
    _Atomic uint64_t peak_memory;
    _Atomic uint64_t memory_kills;
    _Atomic uint64_t pids_reached;
    _Atomic uint64_t disk_kills;
    _Atomic uint64_t disk_allowed; /* the limit, or a little above the use at the last kill */
    _Atomic uint64_t generation;   /* of the layers that are mounted now */
};

/* The body of CHANNEL_SETUP, followed by the list of the jail's tmpfs folders. A limit of 0 is not
 * watched. */
struct watch_limits {
    uint64_t memory;
    uint64_t pids;
    uint64_t disk;
    uint64_t pids_by_kernel; /* then reaching it is only noted */
    uint64_t
        mark; /* if not 0, the jail has no namespaces, and its processes have this: see mark.h */
};

/* Its descriptors: the notes, the jail's /proc and user namespace, and the jail's list of System V
 * segments. */
enum { WATCH_NOTES, WATCH_PROC, WATCH_USER_NS, WATCH_SEGMENTS, WATCH_FD_COUNT };

/* The body of CHANNEL_MOUNT. What the jail has written is `offset` plus the size of `folders`. */
struct watch_layers {
    uint64_t generation;
    int64_t offset;
    struct strv folders;
};

/* A command that passes the disk limit leaves this much for the next one, so that it can tidy up.
 */
enum { WATCH_DISK_SLACK = 1 << 20 };

/* Returns NULL and sets errno. */
struct watch_notes *watch_map_notes(int fd);
void watch_put_layers(struct buf *body, const struct watch_layers *layers);
void watch_get_layers(struct channel_message *message, struct watch_layers *layers);

/* What vanishes meanwhile counts as nothing. */
int64_t watch_disk_used(const struct watch_layers *layers);
/* Whether `used` is more than is allowed, which is then noted. */
bool watch_disk_exceeded(struct watch_notes *notes, int64_t used);
