/* What a patch is judged by. It owns all that it points to, and paths are relative to the
 * workspace. */
#pragma once

#include "agent/checks/results.h"
#include "agent/tools/services.h"

enum { CRITERIA_MAX_TASK = 1 << 20 };

/* data/runners/detect.sh explains the members. Those from `folder` to `hosts` may be NULL. */
struct check {
    char *kind;
    char *command; /* as it would be typed in the current folder */
    char *folder;  /* NULL for a check that the user gave */
    char *manifest;
    char *runners;
    char *sources;
    char *install;
    char *hosts;
    bool dormant;          /* it runs only once a patch can affect it */
    char *needs;           /* why it cannot run, and the cure; or NULL */
    bool failed_before;    /* in the starting state */
    struct results before; /* likewise; not stored */
};

/* Which commands came with an imported box, and not from the user. */
struct imported {
    bool checks, setup, services;
};

struct criteria {
    struct strv setup;
    struct services services;
    struct check *checks;
    size_t check_count;
    bool checks_given;
    struct imported imported;
    bool allow_test_edits, allow_unproven, allow_old_failures;
    bool began_empty; /* with no code at all */
    bool had_tests;
    bool keeps_outputs;  /* nothing will be taken out of the patch, so no file counts as built */
    struct strv protect; /* more globs of files that count as tests */
    struct strv scripts; /* the files that the checks consist of */
    struct strv targets; /* the paths that make would have built, real or not */
    struct strv named;   /* the paths that the user's commands mention */

    struct strv installed; /* "HASH PATH" for what the set-up left in the patch */
    struct strv built;     /* paths that the checks change */
    struct strv written;   /* paths that the model named in a file tool */
};

#define AUTO_CRITERIA CLEANUP(criteria_free) struct criteria

struct check *criteria_add_check(struct criteria *criteria, const char *kind, const char *command);
/* Adds what was found about another's check, without its results. */
void criteria_copy_check(struct criteria *criteria, const struct check *check);
void criteria_remove_check(struct criteria *criteria, size_t index);
void criteria_remove_checks(struct criteria *criteria);
void criteria_free(struct criteria *criteria);

/* The first check that failed in the starting state, or NULL. */
const struct check *criteria_failed_before(const struct criteria *criteria);
bool criteria_has_tests(const struct criteria *criteria);

bool check_is(const struct check *check, const char *kind);
/* The checks of one project share a folder, and so do all that the user gave. */
bool check_shares_folder(const struct check *a, const struct check *b);
/* Whether the file is code or a manifest in the language of the check's project. */
bool check_has_source(const struct check *check, const char *path);

/* What the user said about the checks. It is borrowed. */
struct criteria_options {
    struct strv verify, setup, setup_allow, protect;
    struct services services;
    struct imported imported;
    bool allow_test_edits, allow_unproven, allow_old_failures;
    bool as_root;       /* the commands that were recalled ran so */
    int64_t timeout_ms; /* of one command; 0 stands for the default */
};

/* Commands replace those that were there, and the rest is added. */
void criteria_take_options(struct criteria *criteria, const struct criteria_options *options);
