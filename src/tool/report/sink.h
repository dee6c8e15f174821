/* Where the readers of test reports put what they find: one JSON line for each test, with the
 * members of struct report_test and "runner". data/runners/reports.json describes the runners. */
#pragma once

#include "common/base/json.h"
#include "common/wire/tool.h"

#include <stdio.h>

enum { REPORT_MAX_BYTES = 256 << 20, REPORT_MAX_MESSAGE = 8 << 10 };

struct report_test {
    enum test_status status;
    const char *id;
    const char *group;   /* the absolute path of its file, or its package or class; or NULL */
    const char *name;    /* as the runner selects it; or NULL */
    const char *message; /* or NULL */
};

struct report_sink {
    FILE *out;
    const char *cwd;
    size_t count;
    bool hidden_failure; /* of a runner that was told to exit with 0 regardless */
};

void report_add(struct report_sink *sink, const cJSON *rule, const struct report_test *test);
/* Says that the results are not to be believed. */
void report_damaged(struct report_sink *sink, const cJSON *rule, const char *why);

/* Joins the parts that are not empty with the rule's "joint". The caller frees it. */
char *report_join(const cJSON *rule, const char *first, const char *second, const char *third);
/* Keeps the start and the end of a message that grows too long. */
void report_extend_message(struct buf *message, const char *bytes, size_t len);

/* Each reads one report. */
int report_read_junit(struct report_sink *sink, const cJSON *rule, FILE *file, struct error *err);
int report_read_hook(struct report_sink *sink, const cJSON *rule, FILE *file, struct error *err);
