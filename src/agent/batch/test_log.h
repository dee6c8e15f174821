/* Reading a test runner's output as SWE-bench does, by the rules of data/swe-bench/logs.json. */
#pragma once

#include "common/base/json.h"
#include "common/base/table.h"

enum test_log_status { TEST_LOG_ABSENT, TEST_LOG_PASSED, TEST_LOG_FAILED, TEST_LOG_SKIPPED };

/* Fills a table for the two below. `parser` is a name such as "parse_log_pytest"; an unknown one is
 * an error. */
int test_log_parse(const char *parser, const char *text, size_t len, struct table *tests,
                   struct error *err);
/* Many of the data set's ids are cut short inside their brackets, and stand for all that start so.
 */
enum test_log_status test_log_find(const struct table *tests, const char *id);
bool test_log_has_failure(const struct table *tests);
