/* The host's programs in a jail that lacks the host's system. Each is shown in SANDBOX_LENT with
 * the libraries that it loads, and is started through the host's own loader. */
#pragma once

#include "common/base/error.h"
#include "common/wire/plan.h"

/* Adds to `argv` the words that start the program. */
int plan_lend(struct jail_plan *plan, const char *program, struct strv *argv, struct error *err);

/* Makes SANDBOX_TOOL work, and puts git at the end of PATH. If the image has no shell, one goes to
 * `missing_shell`, and PATH also gets the utilities that cordon's scripts call. Each is a script
 * whose interpreter is the loader, running cordon-tool, which goes by the script's name. */
int plan_lend_tools(struct jail_plan *plan, const char *tool, const char *missing_shell,
                    struct error *err);
/* Only the change to PATH. */
void plan_lend_path(struct jail_plan *plan);
