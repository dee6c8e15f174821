/* --output: a folder with the patch, the result, the events and a report for a reviewer. */
#pragma once

#include "agent/events/report.h"
#include "host/box/box.h"

/* Makes the folder, removes an earlier run's files from it, and has the report's events copied
 * there. Both functions do nothing if `folder` is NULL. */
int output_begin(const char *folder, struct report *report, struct error *err);
/* Writes the other files, once the result has been sent. `box` is NULL if none could be opened. */
int output_finish(const char *folder, struct report *report, const struct box *box,
                  struct error *err);
