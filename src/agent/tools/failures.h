/* What compilers and test runners say in their output, read line by line with the patterns of
 * data/failures.json. */
#pragma once

#include "common/base/json.h"

#include <stdint.h>

struct failure_rules;

int failures_load(struct failure_rules **out, struct error *err);
/* The same from that file's content. */
int failures_compile(const cJSON *data, struct failure_rules **out, struct error *err);
void failures_free(struct failure_rules *rules);

struct failure_line {
    bool is_error;
    char *file; /* the source that it points at, or NULL; the caller frees it */
    int64_t line;
};

struct failure_line failures_read_line(struct failure_rules *rules, const char *text, size_t len);

/* By the test runners' own summaries. */
struct test_counts {
    bool seen;
    int64_t ran; /* without the skipped */
    int64_t failed;
};

void failures_count_line(struct failure_rules *rules, const char *text, size_t len,
                         struct test_counts *counts);

/* What the output says is missing, of one kind of the "needs"; or NULL. The caller frees it. */
char *failures_find_need(struct failure_rules *rules, const char *output, const char *kind);

/* A hash that leaves out what differs between two runs of the same thing, such as durations. */
uint64_t failures_signature(struct failure_rules *rules, const char *text, size_t len);
