/* Takes the credentials out of a file's content. What has none stays the same, byte for byte,
 * except JSON, which is printed anew. */
#pragma once

#include "common/git/config.h"
#include "host/secrets/rules.h"

/* For any text, such as a script or a log: takes the logins out of URLs, and puts a placeholder
 * where secret_find() finds a credential. */
void scrub_text(const struct secret_rules *rules, enum secret_syntax syntax, struct buf *text);

/* For a tool's settings: also drops each setting that may hold a credential, by its name or its
 * value, and those named in `omit`, an array or NULL. The end of `name` tells the format: JSON,
 * XML, YAML, git's, or else lines as in TOML, INI and properties. Only broken JSON fails. */
int scrub_settings(const struct secret_rules *rules, const char *name, const cJSON *omit,
                   struct buf *text, struct error *err);

/* Whether scrub_settings() would drop a setting of this text, such as NAME=VALUE. */
bool scrub_looks_secret(const struct secret_rules *rules, const char *text);

/* Keeps only the settings that git itself knows. */
void scrub_git_config(const struct secret_rules *rules, struct buf *text);
/* Adds the setting unless it is to be dropped. Returns whether it went in unchanged. */
bool scrub_git_setting(const struct secret_rules *rules, const struct git_setting *setting,
                       struct git_settings *out);
