/* One set of settings on its way into a policy: a file, the environment or the flags. */
#pragma once

#include "common/base/json.h"

enum policy_origin {
    POLICY_FROM_SHIPPED,
    POLICY_FROM_FILE,
    POLICY_FROM_CONFIG,
    POLICY_FROM_PROJECT,
    POLICY_FROM_ENVIRONMENT,
    POLICY_FROM_FLAGS,
};

struct policy_source {
    enum policy_origin origin;
    char *folder; /* where relative paths start */
    /* The next three belong to a file. */
    char *file;
    struct buf text;
    cJSON *root;       /* an object */
    const char *below; /* for flags: `folder` relative to the workspace, or NULL */
};

#define AUTO_POLICY_SOURCE CLEANUP(policy_source_free) struct policy_source

/* The error's code is ENOENT if there is no such file. `file` is absolute. */
int policy_source_read(const char *file, enum policy_origin origin, struct policy_source *out,
                       struct error *err);
/* The same for content that has been read. It takes `text` over. */
int policy_source_parse(const char *file, enum policy_origin origin, struct buf *text,
                        struct policy_source *out, struct error *err);
void policy_source_free(struct policy_source *source);

/* Makes `err` a usage error, and puts the file and the line of an object's member before it. */
void policy_source_blame(const struct policy_source *source, const cJSON *member,
                         struct error *err);

/* Splits a path or a glob into the folder that its leading "~" or "$NAME" stands for, else "/" or
 * "", and the rest. Returns NULL if that variable holds no absolute path. */
char *policy_split_path(const char *path, const char **rest);
/* The absolute form of a path of a policy; NULL likewise. */
char *policy_expand_path(const char *path);
/* The absolute form of a file's name as a source gives it. */
int policy_locate_file(const char *folder, const char *name, char **out, struct error *err);
/* A glob that matches just this path. */
char *policy_escape_glob(const char *path);
