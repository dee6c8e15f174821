/* Commands that need no shell. Starting bash takes longer than most small programs run. */
#pragma once

#include "common/base/strv.h"

/* If all that bash would do with `text` is to split it and look for the first word on PATH, adds
 * the words and returns true. `env` is the environment that bash would have. */
bool plain_command_split(const char *text, const struct strv *env, struct strv *words);
