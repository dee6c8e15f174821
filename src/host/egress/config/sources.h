/* The paths and values that a policy's relays and guest name. A source is "$VARIABLE" or
 * "FILE#SETTING", as cordon-policy(5) describes. Functions that return `char *` give it to the
 * caller. */
#pragma once

#include "common/wire/plan.h"

/* Expands a leading "~" or "${NAME:-DEFAULT}", as the jail has them or, with NULL, as the host
 * does. NULL if that gives no absolute path. */
char *source_path(const struct jail_plan *plan, const char *pattern);

/* Adds NAME=VALUE for each variable or setting that the source matches, the strongest last. The
 * plan says where "./" is. */
void source_list(const struct jail_plan *plan, const char *source, struct strv *found);
/* The strongest value, or NULL if there is none. Any text that is no source is its own value. */
char *source_value(const struct jail_plan *plan, const char *source);

/* Replaces each `field` in a text. */
char *source_fill(const char *text, const char *field, const char *value);
