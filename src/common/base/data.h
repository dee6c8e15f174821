/* The agent's rules, which are JSON files among cordon's data. */
#pragma once

#include "common/base/json.h"

/* `name` is as install_data() takes it. */
int data_load(const char *name, cJSON **out, struct error *err);

/* Whether any glob of an array matches. One without a slash is matched against the file's name. */
bool data_matches(const cJSON *globs, const char *path);
bool data_glob_matches(const char *glob, const char *path);
