/* What git tracks in a work tree, read from its index on first use. Git itself is not run. */
#pragma once

#include "common/base/strv.h"

struct tracked {
    char *git_dir; /* NULL: nothing is tracked */
    bool is_read;
    struct strv paths; /* sorted */
};

#define AUTO_TRACKED CLEANUP(tracked_free) struct tracked

/* Whether git would miss a path, relative to the work tree, or anything below it. */
bool tracked_has(struct tracked *tracked, const char *path);
void tracked_free(struct tracked *tracked);
