/* Calls in other agents' words, by data/tool-aliases.json. */
#pragma once

#include "common/base/json.h"

/* `tools` has a member for each tool, with its schema under "parameters". Rewrites a call that can
 * mean only one thing in that tool's own names, and leaves any other as it is. */
void aliases_translate(const cJSON *aliases, const cJSON *tools, char **name, cJSON *arguments);

/* Whether a call that changes files means the same without this argument, which its tool lacks. */
bool aliases_is_harmless(const cJSON *aliases, const cJSON *argument);
