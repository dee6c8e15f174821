/* Takes credentials out of a guest's settings, by their names and by their looks. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"

struct guest_scrub {
    const struct strv *names;   /* globs of the settings that hold credentials */
    const struct strv *secrets; /* the keys that cordon knows */
    const cJSON *seed;          /* its "only", "omit" and "add" */
};

/* The end of `name` says whether it is JSON, TOML or YAML. Any other file loses only the known
 * keys.
 */
int guest_scrub(const struct guest_scrub *scrub, const char *name, struct buf *content,
                struct error *err);
