/* Git's configuration files, as git-config(1) describes them. */
#pragma once

#include "common/base/buf.h"

struct git_setting {
    char *key;   /* SECTION[.SUBSECTION].NAME, with the first and last part in lower case */
    char *value; /* NULL for a bare name, which means true */
};

struct git_settings {
    struct git_setting *items;
    size_t count;
    bool had_more; /* the text held comments, or something that git would refuse */
};

#define AUTO_GIT_SETTINGS CLEANUP(git_settings_free) struct git_settings

/* Adds the settings up to the end or the first fault. */
void git_settings_parse(struct git_settings *settings, const char *text, size_t len);
/* Adds nothing if the file cannot be read. */
void git_settings_read(struct git_settings *settings, const char *path);
void git_settings_add(struct git_settings *settings, const char *key, const char *value);
/* The last value, or NULL. */
const char *git_settings_get(const struct git_settings *settings, const char *key);
void git_settings_print(const struct git_settings *settings, struct buf *out);
void git_settings_free(struct git_settings *settings);
