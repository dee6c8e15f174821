/* The YAML between two lines of "---" at the top of a Markdown file, as far as skills use it. */
#pragma once

#include <stddef.h>

/* A top-level key's text on one line, cut to `max` bytes; "" if there is none. The caller frees it.
 */
char *front_matter_get(const char *text, const char *key, size_t max);
