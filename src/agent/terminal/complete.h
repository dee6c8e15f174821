/* Completion of "/command" and "@path". Only names are read, and only when Tab is pressed. */
#pragma once

#include "common/base/strv.h"

/* Returns the word in `before` that is to be completed, and adds the sorted words that could take
 * its place. A path is relative to `cwd`; `made` has those that may be only in the box. */
const char *complete_word(const char *before, const char *cwd, const struct strv *made,
                          struct strv *choices);
