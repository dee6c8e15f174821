/* cordon's own remarks on stderr. They are not errors, and -q drops them. */
#pragma once

#include "common/base/alloc.h"

/* Prints "cordon: TEXT" and a newline, with control characters made visible. */
void remark(const char *format, ...) PRINTF(1, 2);

void remark_set_quiet(bool quiet);
bool remark_is_quiet(void);
