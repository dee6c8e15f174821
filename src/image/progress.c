#include "image/progress.h"

#include "common/base/clock.h"
#include "common/base/remark.h"
#include "common/base/units.h"

#include <stdio.h>
#include <unistd.h>

enum { REDRAW_MS = 200, LINE_MS = 10 * 1000, LINE_WIDTH = 60 };

void progress_add(struct progress *progress, uint64_t bytes)
{
    progress->done += bytes;
    if (remark_is_quiet() || clock_ms() < progress->next_ms || !progress->total)
        return;
    bool redraws = isatty(STDERR_FILENO), is_first = !progress->next_ms;
    progress->next_ms = clock_deadline(redraws ? REDRAW_MS : LINE_MS);
    AUTO_FREE char *done = units_format_size(progress->done);
    AUTO_FREE char *total = units_format_size(progress->total);
    AUTO_FREE char *line = xasprintf("%s: %s of %s (%.0f%%)", progress->label, done, total,
                                     100.0 * (double)progress->done / (double)progress->total);
    if (redraws)
        fprintf(stderr, "cordon: %-*s\r", LINE_WIDTH, line);
    else if (!is_first)
        remark("%s", line);
    progress->is_drawn = redraws;
}

void progress_end(struct progress *progress)
{
    if (progress->is_drawn)
        fprintf(stderr, "        %*s\r", LINE_WIDTH, "");
}
