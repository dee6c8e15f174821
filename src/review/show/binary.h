/* One block of a git binary patch: the whole content, deflated, in lines of base 85. */
#pragma once

#include "review/changes/version.h"

#include <stdio.h>

/* Holds only a piece of the content at a time. A version that is no blob is written as empty. */
int review_binary_write(const struct review_version *version, FILE *out, struct error *err);
