/* Results in text, read with the patterns of a runner's rule. */
#pragma once

#include "tool/report/sink.h"

struct report_lines;

/* `group` is that of the tests until the text names another; with NULL, tests count only once it
 * has. The sink and the rule are borrowed. */
int report_lines_new(struct report_sink *sink, const cJSON *rule, const char *group,
                     struct report_lines **out, struct error *err);
/* The text may be split anywhere. */
void report_lines_add(struct report_lines *lines, const char *bytes, size_t len);
/* Sends what is left, and frees the reader. */
void report_lines_end(struct report_lines *lines);
