/* Finds text that every match of a regular expression must hold, since looking for that is many
 * times faster than trying the expression at each byte. */
#pragma once

#include "common/base/strv.h"

/* Adds one string for each top-level alternative of a PCRE2 pattern that compiles; a match holds at
 * least one of them, in some letter case if the pattern starts with "(?i)". Adds nothing if it is
 * not sure. */
void files_required_literals(const char *pattern, struct strv *out);
