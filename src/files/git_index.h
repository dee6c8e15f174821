/* The names in a git index, which ignore rules do not apply to. */
#pragma once

#include "base/buf.h"

struct files_tracked {
    struct buf names; /* each ends in NUL */
    size_t *offsets;  /* of the names, sorted by bytes as git keeps them */
    size_t count;
};

/* Reads versions 2 to 4, with either hash. A damaged index gives no names. */
void files_tracked_parse(const struct buf *index, struct files_tracked *out);
/* Whether the path is tracked, or with `folder`, something at or below it. */
bool files_tracked_has(const struct files_tracked *tracked, const char *path, bool folder);
void files_tracked_free(struct files_tracked *tracked);
