/* The project's own settings, committed as .cordon.json. It has the keys of config.json, less those
 * that could give the user's keys away. Whether it counts is for the caller to decide. */
#pragma once

#include "host/policy/policy.h"

#define POLICY_PROJECT_NAME ".cordon.json"

/* The error's code is ENOENT if there is no such file. */
int policy_project_read(const char *file, struct policy_source *out, struct error *err);
/* The member that names the policy to build on, or NULL. */
const cJSON *policy_project_choice(const struct policy_source *project);
int policy_project_merge(const struct policy_source *project, struct policy *policy,
                         struct error *err);
