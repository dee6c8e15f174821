/* The short unified diff with which an edit answers. */
#pragma once

#include "common/base/buf.h"

struct files_diff {
    size_t added;
    size_t removed;
    bool rough;       /* there are too many changes to match up, so lines between them count too */
    struct buf hunks; /* printable; its last line says so if it is not the whole diff */
};

/* Keeps `hunks` to about `max_bytes`. The caller frees it. */
void files_diff(const struct buf *before, const struct buf *after, size_t max_bytes,
                struct files_diff *out);
