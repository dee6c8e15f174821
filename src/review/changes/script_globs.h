/* Finding the sets of files that a shell script runs without naming each: by a loop over a glob, by
 * `find` or by `run-parts`. A set that is only handed to a linter is none. */
#pragma once

#include "common/base/strv.h"

/* Adds the globs and folders, with the script's own variables filled in. One that starts with a
 * slash may have followed a command's output, or a variable that the script does not set. */
void review_script_globs(const char *text, struct strv *globs);
/* Whether a file that follows this word is run, whatever its mode. */
bool review_script_is_interpreter(const char *word);
