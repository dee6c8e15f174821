/* The environment for every git that cordon starts for its own ends, on the host or in a jail. It
 * runs no hook, starts nothing in the background, asks no question, and reads objects as they are.
 */
#pragma once

#include "common/base/strv.h"

/* Adds NAME=VALUE for each. */
void git_safe_variables(struct strv *env);
/* Adds those, and cordon's own variables except the ones that choose a repository or an index:
 * cordon may have been started by a hook. */
void git_host_environment(struct strv *env);
