/* The servers that a project's tests need, kept running in the jail. A service lives until its
 * command fails, or until the last process that it started has ended. */
#pragma once

#include "tool/files/tool.h"

/* The input is {"service": [CMD], "ready": [CMD], "timeout_ms": N}. The first call in a jail starts
 * every service, and tries each readiness command in turn until it succeeds. Returns 0 if all are
 * up, and else 1 after adding a line that says what is wrong, and the end of the log. */
int services_keep_up(const struct files_context *context, const struct buf *input, struct buf *out,
                     struct error *err);
