/* The JSON lines that the hooks in data/runners write. */
#include "common/base/text.h"
#include "tool/report/sink.h"

static int read_line(struct report_sink *sink, const cJSON *rule, const char *text, size_t len,
                     struct error *err)
{
    static const char *const words[] = {[TEST_SKIPPED] = "skipped",
                                        [TEST_PASSED] = "passed",
                                        [TEST_FAILED] = "failed",
                                        [TEST_ERROR] = "error"};
    AUTO_JSON *line = NULL;
    if (json_parse(text, len, JSON_LOSSY, &line, err) < 0)
        return -1;
    struct report_test test = {.id = json_get_string(line, "id"),
                               .group = json_get_string(line, "file"),
                               .message = json_get_string(line, "message")};
    for (enum test_status status = TEST_SKIPPED; status <= TEST_ERROR; status++)
        if (streq(words[status], json_get_string(line, "status") ?: ""))
            test.status = status;
    if (!test.id || test.status == TEST_ABSENT)
        return error_set(err, "a line is no result");
    report_add(sink, rule, &test);
    return 0;
}

int report_read_hook(struct report_sink *sink, const cJSON *rule, FILE *file, struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    for (ssize_t len; (len = getline(&text, &size, file)) > 0;)
        if (read_line(sink, rule, text, len, err) < 0)
            return -1;
    return 0;
}
