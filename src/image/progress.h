/* How far a download is, on stderr: one line that is redrawn on a terminal, else a line now and
 * then. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label; /* borrowed */
    uint64_t total, done;
    int64_t next_ms;
    bool is_drawn;
};

void progress_add(struct progress *progress, uint64_t bytes);
void progress_end(struct progress *progress);
