/* `cordon-tool check FOLDER ROOT COMMAND`: runs a check with the hooks of data/runners, and ends as
 * the check does. It makes FOLDER afresh, and leaves there the file "results" that sink.h
 * describes. Its input says which tests are wanted; see data/runners/start.sh. */
#pragma once

#include "common/base/error.h"

/* Returns the exit status. Reports that runners leave below `root` are read too. */
int report_run_check(const char *folder, const char *root, const char *command, struct error *err);
