/* Pictures for a model that sees. They are read inside the jail. */
#pragma once

#include "agent/tools/runner.h"

/* Starts as {0}. */
struct picture {
    const char *type; /* a media type; NULL if there is no picture */
    char *base64;     /* the caller frees it */
};

/* Copies it, and returns true, if it is a PNG, JPEG, GIF or WebP of a size that every provider
 * takes.
 */
bool picture_take(const char *base64, struct picture *out);
/* Leaves `out` empty unless the file is such a picture. If it is too large, says so in `problem`.
 */
int picture_read(const struct runner *runner, const char *path, struct picture *out,
                 struct buf *problem, struct error *err);
