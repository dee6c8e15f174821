/* Time. A deadline is a value of clock_ms(), and 0 means that there is none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

/* Monotonic milliseconds. */
int64_t clock_ms(void);
/* Nanoseconds since the epoch. */
int64_t clock_wall_ns(void);
int64_t clock_ns_of(struct timespec time);
/* Whether a file may have changed at `ns` or later. Some file systems keep whole seconds only, and
 * `root`, a folder in the same one, tells them from a time that is whole by chance. */
bool clock_changed_since(const struct stat *file, const struct stat *root, int64_t ns);

/* The deadline `timeout_ms` from now; none if that is 0. */
int64_t clock_deadline(int64_t timeout_ms);
/* The time left as poll() takes it: -1 with no deadline, 0 once it has passed. */
int clock_left(int64_t deadline);
