/* An editable install in a Python environment outside the workspace names the host's files, which
 * no command may read, and is in a folder that no command may change. */
#pragma once

#include "common/base/json.h"
#include "host/plan/make.h"

/* Adds, for each such install, the folder in the replica from which its packages are imported.
 * `globs` match the files that may record one. */
void editable_find(struct plan_builder *builder, const struct jail_plan *plan, const cJSON *globs,
                   struct strv *folders);
