/* Pictures for a model that sees. They are read inside the jail. */
#pragma once

#include "agent/tools/runner.h"

/* Starts as {0}. */
struct picture {
    const char *type; /* a media type; NULL if there is no picture */
    char *base64;     /* the caller frees it */
};

/* Leaves `out` empty unless the file is a PNG, JPEG, GIF or WebP that every provider takes by its
 * size. If only the size is wrong, says so in `problem`. */
int picture_read(const struct runner *runner, const char *path, struct picture *out,
                 struct buf *problem, struct error *err);
