/* Cuts a command's output, of any length, down to what a model should read: its head, its errors
 * and its tail, without escapes and with repeats folded. Memory stays within a few times the limit,
 * and the result does not depend on how the output was split. */
#pragma once

#include "agent/tools/failures.h"

struct summary;

enum { SUMMARY_PLACES = 4 };

struct summary_findings {
    struct test_counts counts;
    int64_t errors;     /* lines that state a failure */
    char *headline;     /* the first of them, else the last line that is not blank; never NULL */
    uint64_t signature; /* the same for two runs that fail in the same way */
    struct {
        char *file;
        int64_t line;
    } places[SUMMARY_PLACES]; /* the source lines that failures point at */
    size_t place_count;
};

/* Places outside the folder `root` are passed over. `rules` and `root` are borrowed. */
struct summary *summary_new(struct failure_rules *rules, const char *root, size_t limit);
void summary_add(struct summary *summary, const char *bytes, size_t len);
/* Adds about `limit` bytes at most of valid UTF-8 to `out`, and frees the summary. Returns whether
 * anything was left out. */
bool summary_finish(struct summary *summary, struct buf *out, struct summary_findings *findings);
void summary_findings_free(struct summary_findings *findings);
