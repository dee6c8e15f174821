/* The Landlock ruleset of a jail's commands. These return -1 and set errno. */
#pragma once

#include "common/base/error.h"
#include "common/wire/setup.h"

/* Nothing is allowed but the grants, the writable paths, /proc and the harmless devices. */
int ruleset_make(int abi, const struct setup_grants *grants, const struct strv *writable,
                 struct error *err);
int ruleset_add_readable(int ruleset, const char *path);
int ruleset_add_terminal(int ruleset, int terminal);
int ruleset_enforce(int ruleset);
