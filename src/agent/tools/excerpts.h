/* Source that the model would otherwise spend a step on asking for. It is read inside the jail, so
 * the sandbox must have been opened with `tools`. */
#pragma once

#include "agent/tools/runner.h"

/* Adds the files that a text names, as far as they fit whole in one answer, and puts their absolute
 * paths in `shown`. */
int excerpts_add_named(const struct runner *runner, const char *text, struct strv *shown,
                       struct buf *out, struct error *err);

/* Adds the lines that a run's failures point at, except in `shown`, which may be NULL. */
int excerpts_add_failures(const struct runner *runner, const struct run *run,
                          const struct strv *shown, struct buf *out, struct error *err);
