/* Running work on every core that the process may use. */
#pragma once

#include <stddef.h>

/* How many workers the functions below use at most. */
size_t parallel_worker_count(void);

/* Calls `work` once for each index below `count`. Calls with the same `worker` never overlap. */
void parallel_for_each(size_t count, void (*work)(void *data, size_t index, size_t worker),
                       void *data);
