/* From a plan's mounts to the paths that Landlock is to allow. */
#pragma once

#include "common/base/json.h"
#include "common/wire/setup.h"

/* `rules` is data/landlock.json. */
void grants_to_read(const struct jail_plan *plan, const cJSON *rules, struct setup_grants *out);
void grants_to_write(const struct jail_plan *plan, struct strv *out);
