/* Object ids. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the first `len` bytes of a string are a whole SHA-1 or SHA-256 in hex. */
bool git_is_object_id(const char *text, size_t len);
