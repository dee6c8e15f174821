/* What a patch is judged by. It owns all that it points to, and paths are relative to the
 * workspace. */
#pragma once

#include "agent/tools/failures.h"
#include "common/base/strv.h"

enum { CRITERIA_MAX_TASK = 1 << 20 };

struct check {
    char *kind; /* "build", "lint" or "test" */
    char *command;
    bool dormant;              /* another project's, which runs once a patch can affect it */
    bool failed_before;        /* in the starting state */
    struct test_counts before; /* likewise */
};

struct criteria {
    struct strv setup;
    struct check *checks;
    size_t check_count;
    bool checks_given;
    bool allow_test_edits, allow_unproven, allow_old_failures;
    bool began_empty; /* with no code at all */
    bool had_tests;
    struct strv protect; /* more globs of files that count as tests */
    struct strv scripts; /* the files that the checks consist of */
    struct strv targets; /* the paths that make would have built, real or not */
    struct strv named;   /* the paths that the user's commands mention */

    struct strv installed; /* "HASH PATH" for what the set-up left in the patch */
    struct strv built;     /* paths that the checks change */
    struct strv written;   /* paths that the model named in a file tool */
};

/* The first check that failed in the starting state, or NULL. */
const struct check *criteria_failed_before(const struct criteria *criteria);
