/* Checks a tool call's arguments against the tool's schema. */
#pragma once

#include "common/base/json.h"

/* Returns a copy in which numbers and truth values given as text have their types and nulls are
 * left out; the caller frees it. Otherwise returns NULL, and adds to `problem` what is wrong and
 * what the tool takes. `given` may be NULL for no arguments. */
cJSON *arguments_check(const char *tool, const cJSON *schema, const cJSON *given,
                       struct buf *problem);
