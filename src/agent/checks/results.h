/* What one run of a check said about each test. It starts as {0}. */
#pragma once

#include "agent/tools/runner.h"
#include "common/base/table.h"

/* However large a model's window, it is told no more of one check. */
enum { RESULTS_MAX_TEXT = 16000 };

/* A file, package or class of tests. */
struct test_group {
    const char *name; /* absolute if it is a file */
    char *runner;
    size_t counts[TEST_ERROR + 1];
};

struct test_result {
    const char *id;
    enum test_status status;
    unsigned namesakes;
    const struct test_group *group; /* NULL for the check as a whole; see results_finish() */
    char *name;                     /* as its runner selects it, or NULL */
    char *message;                  /* of a failure, or NULL */
};

struct results {
    bool known; /* the check has run */
    struct run run;
    struct test_result *tests;
    size_t count;
    size_t counts[TEST_ERROR + 1]; /* without the check as a whole */
    char *damage;                  /* what is wrong with a report, or NULL */
    struct table ids, groups;
    size_t name_bytes, message_bytes;
};

#define AUTO_RESULTS CLEANUP(results_free) struct results

/* Takes one line that `cordon-tool check` wrote. It comes from the jail, so it may be anything. */
void results_add_line(struct results *results, const char *line, size_t len);
void results_damage(struct results *results, const char *why);
/* Adds the check itself as a test called `command`. That passes if the check exited with 0, fails
 * if it did not although no test failed, and is absent otherwise. */
void results_finish(struct results *results, const char *command);
void results_free(struct results *results);

const struct test_result *results_find(const struct results *results, const char *id);
enum test_status results_status(const struct results *results, const char *id);
/* Never NULL: a group that did not run has no counts. */
const struct test_group *results_group(const struct results *results, const char *name);
/* Whether the check named any test. */
bool results_by_test(const struct results *results);
size_t results_failures(const struct results *results);
/* The same by the runner's summary, where it named no test. */
struct test_counts results_counts(const struct results *results);

/* The run, with the messages of these failed tests, or with NULL of all, in place of its output. */
void results_explain(const struct results *results, const struct strv *ids,
                     const struct runner *runner, struct run *out);
