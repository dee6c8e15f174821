/* Replacing quoted text in a buffer: the logic of edit_file. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

struct files_splice {
    const char *old_text; /* not empty */
    const char *new_text;
    bool all;
};

/* Adds the changed text to `out`. `details` gets a note on any difference that was tolerated; after
 * a failure, the nearest lines or the matches. */
int files_splice(const struct buf *text, const struct files_splice *splice, struct buf *out,
                 struct buf *details, struct error *err);
