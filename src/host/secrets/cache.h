/* What the last scan of a tree saw, so that the next reads only what has changed. It is a run of
 * records, each folder's followed by those of its entries in the order of their names. A cache that
 * is missing, torn or of another version counts as empty, and one that cannot be written is lost.
 */
#pragma once

#include "common/base/buf.h"

#include <stdint.h>
#include <sys/stat.h>

struct scan_record {
    uint64_t stamp;       /* see scan_stamp() */
    uint64_t index_stamp; /* of the index that decided which of a folder's entries have records */
    uint64_t tracked;     /* see tracked_hash() */
    uint32_t size;        /* in bytes, with all that lies below */
    uint16_t head_size;   /* without that */
    uint8_t type, marks;
    uint8_t area, inner_area; /* by a folder's name, and by its entries too */
    char text[];              /* the name, then why it is a credential, or "" */
};

/* Changes with any change to the file. It is 0, which matches nothing, while a further change could
 * still fall into the same tick of the file system's clock. */
uint64_t scan_stamp(const struct stat *st, int64_t now_ns);

/* Appends a record and returns its offset, which stays valid as `records` grows. */
size_t scan_record_add(struct buf *records, const struct scan_record *fields, const char *name,
                       const char *why);
struct scan_record *scan_record_at(const struct buf *records, size_t offset);
const char *scan_record_why(const struct scan_record *record);
/* The entry of `folder` after `entry`, or its first if that is NULL. NULL at the end. */
const struct scan_record *scan_record_next(const struct scan_record *folder,
                                           const struct scan_record *entry);

/* `key` names the tree and the rules. */
void scan_cache_read(const char *state_dir, uint64_t key, struct buf *records);
/* Looks at all the files at once, and sets the stamp of each that has changed to 0. The first
 * record is that of `name` in the folder `root`. */
void scan_cache_expire(struct buf *records, int root, const char *name, int64_t now_ns);
void scan_cache_write(const char *state_dir, uint64_t key, const struct buf *records);
