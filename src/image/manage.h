/* What the store holds, and taking an image out of it. */
#pragma once

#include "image/writer.h"

/* An array of objects with "id", "names", "bytes", "layers", "time" and "boxes". */
int manage_list(cJSON **out, struct error *err);
/* Removes the name, and the image with its last; by its id, the image with all its names. It leaves
 * the layers to writer_sweep(). */
int manage_remove(const struct writer *writer, const char *reference, struct error *err);
