/* Bringing an image into the store. */
#pragma once

#include "image/writer.h"

/* `reference` is as policy_spell_image() gives it. `max_bytes` bounds the unpacked image; 0 is no
 * bound. The caller frees the id. */
int pull_image(struct writer *writer, const char *reference, uint64_t max_bytes, char **id,
               struct error *err);
