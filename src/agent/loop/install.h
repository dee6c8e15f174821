/* The tool `install`. The package manager works where the set-up does, on the starting state plus
 * plain dependencies, so none of the model's code gets the set-up's hosts. */
#pragma once

#include "common/base/json.h"

/* For struct toolbox_options; `session` is a struct session. */
int install_packages(void *session, const cJSON *arguments, struct buf *answer, struct error *err);
