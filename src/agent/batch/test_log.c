#include "agent/batch/test_log.h"

#include "common/base/data.h"
#include "common/base/text.h"
#include "common/pattern/pattern.h"

enum { LINE_MAX_BYTES = 16 << 10 };

/* A table's values point into this. */
static const char *const STATUSES[] = {
    [TEST_LOG_PASSED] = "passed", [TEST_LOG_FAILED] = "failed", [TEST_LOG_SKIPPED] = "skipped"};

struct step {
    struct pattern *pattern;
    const cJSON *row;
    bool is_edit;
};

struct reader {
    cJSON *data;
    struct step *steps;
    size_t step_count;
    char *last_named;
};

static void free_reader(struct reader *reader)
{
    FOR_EACH(step, reader->steps, reader->step_count)
        pattern_free(&step->pattern);
    free(reader->steps);
    free(reader->last_named);
    json_free(&reader->data);
}

static int add_steps(struct reader *reader, const cJSON *rows, bool is_edit, struct error *err)
{
    for (const cJSON *row = rows; row; row = row->next) {
        struct step *step = PUSH(reader->steps, reader->step_count);
        *step = (struct step){NULL, row, is_edit};
        if (pattern_compile(json_get(row, "find") ?: row, false, &step->pattern, err) < 0)
            return -1;
    }
    return 0;
}

static int open_reader(const char *name, struct reader *reader, struct error *err)
{
    if (data_load("data/swe-bench/logs.json", &reader->data, err) < 0)
        return -1;
    for (const cJSON *parser = json_first(reader->data, "parsers"); parser; parser = parser->next)
        if (json_lists(parser, "names", text_after(name, "parse_log_") ?: name))
            return add_steps(reader, json_first(parser, "edits"), true, err)
                       ?: add_steps(reader, json_first(parser, "rules"), false, err);
    error_set(err, "cordon does not know the log parser %s", name);
    return error_hint(err, "grade predictions.jsonl with the swebench package");
}

static void edit(const struct step *step, struct buf *line)
{
    AUTO_STRV matches = {0};
    AUTO_BUF rest = {0};
    pattern_split(step->pattern, buf_str(line), line->len, &matches, &rest);
    buf_truncate(line, 0);
    for (size_t at = 0; at < rest.len; at++) {
        buf_add_str(line, rest.data + at);
        if ((at += strlen(rest.data + at)) < rest.len)
            buf_add_str(line, json_get_string(step->row, "put") ?: "");
    }
}

static void apply_rule(struct reader *reader, const struct step *step, struct table *tests)
{
    AUTO_FREE char *test = pattern_group(step->pattern, "test");
    AUTO_FREE char *word = pattern_group(step->pattern, "status")
                               ?: xstrdup_or_null(json_get_string(step->row, "status"));
    if (!word) {
        free(reader->last_named);
        reader->last_named = TAKE(test);
        return;
    }
    for (size_t i = TEST_LOG_PASSED; i < ARRAY_LEN(STATUSES) && (test || reader->last_named); i++)
        if (json_lists(json_get(reader->data, "statuses"), STATUSES[i], word))
            table_put(tests, test ?: reader->last_named, (void *)&STATUSES[i]);
}

int test_log_parse(const char *parser, const char *text, size_t len, struct table *tests,
                   struct error *err)
{
    CLEANUP(free_reader) struct reader reader = {0};
    AUTO_BUF line = {0};
    if (open_reader(parser, &reader, err) < 0)
        return -1;
    for (size_t at = 0, end; at < len; at = end + 1) {
        /* Python reads a carriage return as a line's end too. */
        for (end = at; end < len && text[end] != '\n' && text[end] != '\r'; end++)
            continue;
        buf_truncate(&line, 0);
        buf_add(&line, text + at,
                strnlen(text + at, end - at < LINE_MAX_BYTES ? end - at : LINE_MAX_BYTES));
        FOR_EACH(step, reader.steps, reader.step_count) {
            if (step->is_edit)
                edit(step, &line);
            else if (pattern_find(step->pattern, buf_str(&line), line.len))
                apply_rule(&reader, step, tests);
        }
    }
    return 0;
}

static enum test_log_status status_of(const void *value)
{
    return value ? (enum test_log_status)((const char *const *)value - STATUSES) : TEST_LOG_ABSENT;
}

enum test_log_status test_log_find(const struct table *tests, const char *id)
{
    enum test_log_status found = status_of(table_get(tests, id));
    int open = 0;
    for (const char *at = id; *at; at++)
        open += (*at == '[') - (*at == ']');
    FOR_EACH(slot, tests->slots, open > 0 && !table_has(tests, id) ? tests->cap : 0) {
        if (!slot->key || !text_after(slot->key, id))
            continue;
        enum test_log_status status = status_of(slot->value);
        if (found && (found == TEST_LOG_PASSED) != (status == TEST_LOG_PASSED))
            return TEST_LOG_ABSENT;
        found = found == TEST_LOG_FAILED ? found : status;
    }
    return found;
}

bool test_log_has_failure(const struct table *tests)
{
    FOR_EACH(slot, tests->slots, tests->cap)
        if (slot->key && status_of(slot->value) == TEST_LOG_FAILED)
            return true;
    return false;
}
