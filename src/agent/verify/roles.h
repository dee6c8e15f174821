/* What part a changed file plays in verification, by the rules of data/roles.json. */
#pragma once

#include "agent/checks/criteria.h"

enum role {
    ROLE_SOURCE,
    ROLE_PRODUCT,     /* of a build or of the set-up; it stays out of the patch */
    ROLE_NEW_TEST,    /* a new file of tests, or one that only gained some */
    ROLE_TEST,        /* one that was there at the start */
    ROLE_INLINE_TEST, /* a file of which only some changes bear on the tests */
    ROLE_RUNNER,      /* decides which tests run, or how */
    ROLE_PROGRAM,     /* a program that is run as the check, and has lost some of its assertions */
};

struct roles {
    cJSON *rules;
    const struct criteria *criteria; /* these two are borrowed */
    const struct strv *instructions;
};

/* Loads the rules. */
int roles_load(struct roles *out, struct error *err);
void roles_free(struct roles *roles);

/* Whether the path matches the globs under this key of the rules, such as "tests". */
bool roles_match(const struct roles *roles, const char *key, const char *path);

/* Whether it lies in a folder such as node_modules. */
bool roles_in_dependencies(const struct roles *roles, const char *path);

/* By the name alone. Never ROLE_PRODUCT or ROLE_INLINE_TEST. */
enum role roles_by_name(const struct roles *roles, const char *path, bool existed);

/* A file's old version with only one part of its changes. `data` is NULL where there is no such. */
struct parts {
    struct buf code;         /* for ROLE_INLINE_TEST, all but what bears on the tests */
    struct buf tests;        /* the tests inside a source file */
    struct buf dependencies; /* a manifest's plain dependencies */
};

void roles_free_parts(struct parts *parts);

/* Whether roles_by_content() could find anything. */
bool roles_need_content(const struct roles *roles, const char *path, enum role role);
/* Lets pass a manifest in which only dependencies or sources changed and a program that was
 * repaired, and notices tests inside a source file. */
int roles_by_content(const struct roles *roles, const char *path, const struct buf *before,
                     const struct buf *after, enum role *role, struct parts *parts,
                     struct error *err);
