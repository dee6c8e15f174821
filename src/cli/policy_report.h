/* What `cordon policy show` prints. The value of a variable with a secret's name is left out. */
#pragma once

#include "host/plan/make.h"

/* The caller frees the result. */
cJSON *cli_policy_json(const struct policy *policy, const struct jail_plan *plan);
/* Adds text that is safe for a terminal. */
void cli_policy_text(const struct policy *policy, const struct jail_plan *plan, struct buf *out);
