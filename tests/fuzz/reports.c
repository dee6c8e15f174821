/* Test runners' reports in each format, and the results that the host then reads. */
#include "agent/checks/results.h"
#include "common/base/data.h"
#include "fuzz.h"
#include "tool/report/lines.h"

static void read_report(struct report_sink *sink, const cJSON *rule, const char *bytes, size_t len)
{
    const char *format = json_get_string(rule, "format");
    AUTO_FREE char *copy = memcpy(xmalloc(len), bytes, len);
    FILE *file = fmemopen(copy, len, "r");
    struct report_lines *lines;
    if (!format) {
        assert(report_lines_new(sink, rule, NULL, &lines, NULL) == 0);
        report_lines_add(lines, bytes, len / 2);
        report_lines_add(lines, bytes + len / 2, len - len / 2);
        report_lines_end(lines);
    } else if ((streq(format, "junit") ? report_read_junit : report_read_hook)(sink, rule, file,
                                                                               NULL) < 0) {
        report_damaged(sink, rule, "it is not sound");
    }
    fclose(file);
}

static void read_results(const char *text, size_t len, struct results *results)
{
    for (const char *end; (end = memchr(text, '\n', len)); len -= end + 1 - text, text = end + 1)
        results_add_line(results, text, end - text);
    results_finish(results, "check");
    assert(!results->damage || results_status(results, "check") == TEST_FAILED);
    for (size_t i = 0; i < results->count; i++)
        assert(results_find(results, results->tests[i].id));
}

/* The first byte chooses the runner. */
static void fuzz(const char *bytes, size_t len)
{
    static cJSON *rules;
    if (!rules) {
        AUTO_JSON *file = NULL;
        assert(data_load("data/runners/reports.json", &file, NULL) == 0);
        rules = cJSON_CreateArray();
        for (const cJSON *kind = file->child; kind; kind = kind->next)
            for (const cJSON *rule = kind->child; cJSON_IsObject(rule); rule = rule->next)
                json_add(rules, NULL, cJSON_Duplicate(rule, true));
    }
    if (len < 2)
        return;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct report_sink sink = {open_memstream(&text, &size), "/"};
    int index = (unsigned char)*bytes % cJSON_GetArraySize(rules);
    read_report(&sink, cJSON_GetArrayItem(rules, index), bytes + 1, len - 1);
    fclose(sink.out);
    AUTO_RESULTS written = {0};
    AUTO_RESULTS forged = {0};
    read_results(text, size, &written);
    assert(written.damage || written.count == sink.count + 1);
    read_results(bytes + 1, len - 1, &forged);
}
