/* The file that a box travels in: a tar archive, compressed with gzip. cordon-export(1) describes
 * its members. */
#pragma once

#include "common/base/json.h"
#include "review/changes/version.h"

#define TRANSFER_MANIFEST "cordon.json"
#define TRANSFER_BUNDLE "commits.bundle"
#define TRANSFER_TASK "task"
#define TRANSFER_BEFORE "before"
#define TRANSFER_AFTER "after"

enum {
    TRANSFER_FORMAT = 1,
    TRANSFER_MAX_JSON = 8 << 20,
    TRANSFER_MAX_MEMBERS = 1000000,
    TRANSFER_MAX_PATH = 4095,
    TRANSFER_MAX_GIB = 2, /* of content */
};

/* Open for either reading or writing. It must not move. */
struct transfer_archive {
    struct archive *tar;
    struct archive_entry *entry;
    int fd, write_failure;
    struct gzFile_s *gzip;
    struct buf block;
    uint64_t members, bytes;
    /* The member that has been read; `name` is NULL at the end. */
    char *name;
    struct box_node node;
    const char *target; /* of a link */
};

#define AUTO_TRANSFER_ARCHIVE CLEANUP(transfer_archive_free) struct transfer_archive

void transfer_archive_free(struct transfer_archive *archive);

/* Both of these leave the descriptor open. Reading starts at the first member. */
int transfer_write_open(int fd, struct transfer_archive *out, struct error *err);
int transfer_read_open(int fd, struct transfer_archive *out, struct error *err);

int transfer_write_version(struct transfer_archive *archive, const char *folder, const char *path,
                           const struct review_version *version, struct error *err);
int transfer_write_bytes(struct transfer_archive *archive, const char *name,
                         const struct buf *bytes, struct error *err);
int transfer_write_finish(struct transfer_archive *archive, struct error *err);

/* Only a file, a folder or a link with a plain relative name passes. At the end of the archive it
 * checks gzip's checksum. */
int transfer_read_next(struct transfer_archive *archive, struct error *err);
/* Puts the next piece of the member in `block`. Returns 1, or 0 at its end. */
int transfer_read_block(struct transfer_archive *archive, struct error *err);
/* These two go on to the next member. */
int transfer_read_whole(struct transfer_archive *archive, size_t max, struct buf *out,
                        struct error *err);
int transfer_read_to(struct transfer_archive *archive, int fd, struct error *err);
