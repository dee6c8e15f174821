/* A PCRE2 pattern, matched against one line at a time. */
#pragma once

#include "common/base/error.h"
#include "tool/files/lines.h"

struct files_pattern;

#define AUTO_PATTERN CLEANUP(files_pattern_free) struct files_pattern

enum files_pattern_flags { FILES_ANY_CASE = 1, FILES_LITERAL = 2 };

/* It can then be used by the workers of parallel_for_each(), each giving its own number. */
int files_pattern_compile(const char *text, int flags, struct files_pattern **out,
                          struct error *err);
void files_pattern_free(struct files_pattern **pattern);

/* A search through a block of whole lines. */
struct files_scan {
    const char *at; /* moves past each line that is found */
    const char *end;
    int64_t deadline;
    struct files_line line; /* the line found */
    size_t column;          /* where its first match starts */
    size_t given_up;        /* lines on which the pattern ran into PCRE2's limits */
};

/* Finds the next matching line. After the deadline it may stop early, with `given_up` set. */
bool files_pattern_next(const struct files_pattern *pattern, size_t worker,
                        struct files_scan *scan);
