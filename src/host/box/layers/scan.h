/* Walks an upper layer beside the layers and the host beneath it, and makes its index: what it
 * holds, and the host's version of each path that it is the first to change. */
#pragma once

#include "host/box/layers/bases.h"
#include "host/box/layers/listing.h"

/* What a step changed in the workspace, outside .git, for `cordon log`. */
struct box_tally {
    uint64_t added;
    uint64_t modified;
    uint64_t deleted;
    struct strv paths; /* the first few */
};

/* `count` is one of the tally's own. */
void box_tally_add(struct box_tally *tally, uint64_t *count, const char *path, bool was_folder);

/* For a scan whose lowers end in an earlier copy of the layer. */
enum box_scan_choice {
    BOX_SCAN_TAKE,
    BOX_SCAN_COVERED, /* a folder that hides no more than it did in that copy */
    BOX_SCAN_IF_GONE, /* only if the layer has nothing there */
};

struct box_scan {
    int layers_fd;
    const char *id;
    const char *key;
    const struct strv *lowers;   /* layer ids, oldest first */
    const char *source;          /* the host's folder, or NULL if there is none */
    uint64_t source_inode;       /* what that had at the mount, or 0 */
    struct box_listing *listing; /* or NULL */
    const struct strv *hidden;   /* paths of the host that the jail was not shown */
    int64_t started_ns;          /* when the jail first could read the host */
    bool records_bases;
    bool was_cut_short; /* by a power cut, so that no file is known to be whole */
    /* A jail is writing to the layer. Nothing in it is changed, and base content goes to memory. */
    bool is_live;
    /* A sealed layer takes these bases in. For a live one, they are left to box_bases_lay_over().
     */
    const struct box_bases *rebased;
    enum box_scan_choice (*choose)(void *context, const char *path); /* NULL takes everything */
    void *context;
};

struct box_scan_result {
    struct box_index index; /* its entries are marked with the position above the lowers */
    int bases;              /* or -1 */
    bool changes;           /* false if the layer makes no difference to what a jail sees */
    struct table spent;     /* the paths of `rebased` that need their records no longer */
    struct box_tally tally;
};

#define AUTO_BOX_SCAN CLEANUP(box_scan_free) struct box_scan_result
#define BOX_SCAN_EMPTY ((struct box_scan_result){.bases = -1})

/* Unless the layer is live, this removes the copies in it that OverlayFS made for no change,
 * those of the host's saves, and what covers git's folders of loose objects. */
int box_scan(const struct box_scan *scan, struct box_scan_result *out, struct error *err);
void box_scan_free(struct box_scan_result *result);
