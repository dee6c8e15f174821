/* Reading the settings of the user's other programs. Functions that return `char *` give it to the
 * caller. */
#pragma once

#include "common/base/json.h"

/* Parses JSON that may have comments and trailing commas. */
int settings_parse_json(const char *text, cJSON **out, struct error *err);
/* Replaces the text with the JSON, indented. */
void settings_print_json(const cJSON *json, struct buf *text);
/* Adds the members of `from` to `to`, joining the objects that both have. */
void settings_merge(cJSON *to, const cJSON *from);

/* Splits a line of the form NAME = VALUE or NAME: VALUE, as TOML, YAML, INI and .env files have it,
 * and takes the quotes off both. Returns the name, or NULL. */
char *settings_split_line(const char *line, char **value);
