/* What git tracks in a work tree, read from its index on first use. Git itself is not run. */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"

#include <stdint.h>

struct tracked {
    char *git_dir; /* NULL: nothing is tracked */
    bool is_read;
    struct strv paths; /* sorted */
    uint64_t *sums;    /* of the hashes of the paths before each; made on first use */
};

#define AUTO_TRACKED CLEANUP(tracked_free) struct tracked

/* Whether git would miss a path, relative to the work tree, or anything below it. */
bool tracked_has(struct tracked *tracked, const char *path);
/* Changes with the tracked paths at and below a folder, which is "." for the work tree. */
uint64_t tracked_hash(struct tracked *tracked, const char *folder);
/* Whether a tracked file of any folder has this name and content. `tree` is the work tree. */
bool tracked_has_original(struct tracked *tracked, const char *tree, const char *name,
                          const struct buf *content);
void tracked_free(struct tracked *tracked);
