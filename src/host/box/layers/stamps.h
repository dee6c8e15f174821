/* What the files of a live layer looked like at one moment, to tell later which have changed. A
 * path starts with the key of its volume. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"
#include "common/base/strv.h"
#include "common/base/table.h"

struct box_stamp {
    uint64_t inode;
    uint64_t size;
    int64_t ctime_ns;
    uint32_t mode;
    uint32_t length; /* of this record */
    bool is_opaque;
    /* Set by box_stamps_take(). In the earlier list, `differs` means that the path has gone. */
    bool differs;
    bool covered_before; /* the folder was as opaque as it is now */
    bool is_current;     /* in the earlier list: the file is still so */
    char path[];
};

/* It starts as {0}. */
struct box_stamps {
    struct buf records;
    struct table paths; /* made when first needed */
    size_t differing;
    int64_t newest_ns; /* among those */
};

#define AUTO_BOX_STAMPS CLEANUP(box_stamps_free) struct box_stamps

#define FOR_EACH_STAMP(stamp, stamps)                                                              \
    for (struct box_stamp *stamp = NULL; (stamp = box_stamps_next(stamps, stamp));)

/* Looks at each entry of these trees of a layer, and compares it with `earlier`. */
int box_stamps_take(int layers_fd, const char *id, const struct strv *keys,
                    struct box_stamps *earlier, struct box_stamps *out, struct error *err);
/* Whether the entries that differed are still as they were. */
bool box_stamps_hold(int layers_fd, const char *id, const struct box_stamps *stamps);
struct box_stamp *box_stamps_next(const struct box_stamps *stamps, const struct box_stamp *stamp);
struct box_stamp *box_stamps_find(struct box_stamps *stamps, const char *path);
void box_stamps_free(struct box_stamps *stamps);

/* The file is a cache: these return false if it cannot be written, or was not saved whole with this
 * label. */
bool box_stamps_save(const struct box_stamps *stamps, int dir, const char *name, const char *label);
bool box_stamps_load(int dir, const char *name, const char *label, struct box_stamps *out);
