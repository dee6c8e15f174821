/* A command whose caller cannot wait for long. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

/* Runs a line with bash, or else sh, passes its output on, and returns its status. If it is still
 * running after `wait_ms`, says so and returns 0; the rest of its output and its status then go to
 * a file in /tmp. */
int detach_run(const char *line, int64_t wait_ms, int64_t timeout_ms, struct error *err);
