/* What part a changed file plays in verification, by the rules of data/roles.json. */
#pragma once

#include "agent/loop/task.h"

enum role {
    ROLE_SOURCE,
    ROLE_PRODUCT,     /* of a build or of the set-up; it stays out of the patch */
    ROLE_NEW_TEST,    /* runs in the same process as the old ones, and could sway them */
    ROLE_TEST,        /* one that was there at the start */
    ROLE_INLINE_TEST, /* a file of which only some changes bear on the tests */
    ROLE_RUNNER,      /* decides which tests run, or how */
    ROLE_PROGRAM,     /* the subject of the task and its own check, no longer checking as much */
};

struct roles {
    cJSON *rules;
};

int roles_load(struct roles *out, struct error *err);
void roles_free(struct roles *roles);

/* Whether the path matches the globs under this key of the rules, such as "tests". */
bool roles_match(const struct roles *roles, const char *key, const char *path);

/* By the name alone. Never ROLE_PRODUCT or ROLE_INLINE_TEST. */
enum role roles_by_name(const struct roles *roles, const struct task *task, const char *path,
                        bool existed);

/* Whether roles_by_content() could change that answer. */
bool roles_need_content(const struct roles *roles, const char *path, enum role role);
/* Lets pass a manifest in which only dependencies or sources changed and a program that was
 * repaired, and notices tests inside a source file.
 * For ROLE_INLINE_TEST, `repaired` gets the new source without that. */
int roles_by_content(const struct roles *roles, const char *path, const struct buf *before,
                     const struct buf *after, enum role *role, struct buf *repaired,
                     struct error *err);
