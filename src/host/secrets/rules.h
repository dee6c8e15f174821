/* What marks a credential: data/secrets.json, and the names that the policy adds. */
#pragma once

#include "common/base/json.h"
#include "host/policy/policy.h"

/* What the jail holds in place of a credential. */
#define SECRET_PLACEHOLDER "cordon-placeholder"

struct secret_rules {
    const struct policy *policy;
    cJSON *data;
    const cJSON *files, *folders, *git, *values; /* its sections */
    uint64_t version;                            /* changes with the data and with cordon */
    uint8_t token_starts[256][32];               /* a bit for each pair of first bytes */
};

#define AUTO_SECRET_RULES CLEANUP(secret_rules_free) struct secret_rules

int secret_rules_load(const struct policy *policy, struct secret_rules *out, struct error *err);
int secret_rules_read(const struct policy *policy, const char *file, struct secret_rules *out,
                      struct error *err);
void secret_rules_free(struct secret_rules *rules);

/* Whether a glob of a section's list matches, in any letter case, and no "!GLOB" after it does. */
bool secret_is_listed(const cJSON *section, const char *list, const char *name);

/* Whether the name of a setting or variable ends in a word such as "token". */
bool secret_names_credential(const struct secret_rules *rules, const char *name, size_t len);
/* The wider test for a tool's settings, where dropping too much costs little. */
bool secret_may_name_credential(const struct secret_rules *rules, const char *name);

/* How readily a name with a value counts as a credential. */
enum secret_syntax {
    SECRET_OUTPUT,           /* never, which leaves tokens and private keys */
    SECRET_CODE,             /* if the value looks random, or is assigned as in a shell */
    SECRET_SETTINGS_IN_CODE, /* also if it is quoted or has a digit; shell scripts count too */
    SECRET_SETTINGS,         /* always */
};

/* `text` may be NULL where only the name is known. */
enum secret_syntax secret_syntax_of(const struct secret_rules *rules, const char *name,
                                    const struct buf *text);
bool secret_is_binary_name(const struct secret_rules *rules, const char *name);
/* Whether a name is a credential's, or has the suffix of settings or of a shell script. */
bool secret_is_likely_name(const struct secret_rules *rules, const char *name);
/* Whether a file is a credential by its name or its folder's. `text` is its start, or NULL. */
bool secret_file_is_named(const struct secret_rules *rules, const char *path,
                          const struct buf *text);
