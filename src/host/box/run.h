/* The record of the jail that is on a box, kept in the box's lock file. From it another process can
 * read the upper layer, or seal it after a kill. */
#pragma once

#include "common/base/strv.h"
#include "host/box/box.h"
#include "host/box/layers/listing.h"

#include <sys/types.h>

struct box_run_volume {
    char *key;
    char *source;          /* or NULL */
    uint64_t source_inode; /* or 0 */
    bool records_bases;
    mode_t root_mode; /* as the jail was given it */
    struct strv hidden;
};

struct box_run {
    pid_t pid;
    bool is_shared; /* other cordons have joined, so `pid` is that of the jail's init */
    char *upper;
    int64_t started_ns;
    char *cgroup; /* these four may be NULL */
    char *kind;
    char *label;
    char *group;
    struct box_run_volume *volumes;
    size_t volume_count;

    /* These are not stored. */
    struct box_listing *listing; /* of the workspace, or NULL */
    bool was_cut_short;          /* by a power cut */
};

#define AUTO_BOX_RUN CLEANUP(box_run_free) struct box_run

/* Returns 1, or 0 if there is no record for the present upper layer. */
int box_run_read(const struct box *box, struct box_run *out, struct error *err);
int box_run_write(const struct box *box, const struct box_run *run, struct error *err);
void box_run_clear(const struct box *box);
void box_run_free(struct box_run *run);
