/* Checks the members of a JSON object that a person wrote against a table. Errors are usage errors,
 * and name the path to the member. */
#pragma once

#include "common/base/json.h"

/* A value is a string, unless it has `members` or one of the last four flags. */
enum json_member_flags {
    JSON_REQUIRED = 1, /* else it may be absent or null */
    JSON_LIST = 2,     /* an array of such values */
    JSON_MAP = 4,      /* an object with any keys and such values */
    JSON_OBJECT = 8,
    JSON_NUMBER = 16,
    JSON_BOOL = 32,
    JSON_ANY = 64,
};

/* A table of these ends with {0}. The checks, if set, get each value once its type is right. */
struct json_member {
    const char *name;
    int flags;
    int (*check_text)(const char *text, struct error *err);
    int (*check)(const cJSON *value, struct error *err);
    const struct json_member *members;
};

int json_check(const cJSON *object, const struct json_member *members, struct error *err);
/* Only that it is an object with no keys but `names`, which ends in NULL. */
int json_check_keys(const cJSON *object, const char *const *names, struct error *err);
