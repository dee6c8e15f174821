/* Reading the settings of the user's other programs. Functions that return `char *` give it to the
 * caller. */
#pragma once

#include "common/base/json.h"
#include "common/wire/plan.h"

/* Expands a leading "~" or "${NAME:-DEFAULT}", as the jail has them or, with NULL, as the host
 * does. NULL if that gives no absolute path. */
char *settings_path(const struct jail_plan *plan, const char *pattern);

/* Parses JSON that may have comments and trailing commas. */
int settings_parse_json(const char *text, cJSON **out, struct error *err);
/* Adds the members of `from` to `to`, joining the objects that both have. */
void settings_merge(cJSON *to, const cJSON *from);

/* Splits a line of the form NAME = VALUE or NAME: VALUE, as TOML, YAML, INI and .env files have it,
 * and takes the quotes off both. Returns the name, or NULL. */
char *settings_split_line(const char *line, char **value);

/* The value of "$VARIABLE" or "FILE#SETTING"; any other text is its own value. In JSON, a setting
 * is a path with dots. NULL if it is missing or empty. */
char *settings_look_up(const char *source);

/* Replaces each `from` in a text. */
char *settings_replace(const char *text, const char *from, const char *to);
