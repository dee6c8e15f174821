/* Checks a tool call's arguments against the tool's schema. This is the one place where a value is
 * given the type that was meant. */
#pragma once

#include "common/base/json.h"

enum { ARGUMENTS_MAX = 100 };

/* Returns a copy with the schema's types and without nulls; the caller frees it. Arguments that the
 * schema lacks are left out. Otherwise returns NULL, and adds to `problem` what is wrong and what
 * the tool takes. `given` may be NULL for no arguments. */
cJSON *arguments_check(const char *tool, const cJSON *schema, const cJSON *given,
                       struct buf *problem);
/* Adds a sentence that lists the tool's arguments. */
void arguments_describe(const char *tool, const cJSON *schema, struct buf *out);

/* A copy of the value as JSON Schema's `type`, or NULL if it cannot mean one. */
cJSON *arguments_convert(const cJSON *value, const char *type);
bool arguments_integer(const cJSON *value, int64_t *out);
