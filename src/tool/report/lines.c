#include "tool/report/lines.h"

#include "common/base/table.h"
#include "common/base/text.h"
#include "common/pattern/pattern.h"

enum { MAX_LINE = 4 << 10 };
enum { RESULT, OUTPUT, STARTS, ENDS, UNSTABLE, KIND_COUNT };

struct pending {
    enum test_status status;
    struct buf message;
    const char *name; /* the table's key */
};

struct report_lines {
    struct report_sink *sink;
    const cJSON *rule;
    struct pattern *patterns[KIND_COUNT];
    struct buf line;
    char *group;
    /* The group's tests so far. The table gives each name's index plus one. */
    struct table names;
    struct pending *tests;
    size_t count;
    size_t current; /* likewise, for the test whose output is being read; or 0 */
};

static void send_test(struct report_lines *lines, const struct pending *pending)
{
    bool bare = json_get_bool(lines->rule, "bare", false);
    AUTO_FREE char *id = report_join(lines->rule, bare ? NULL : lines->group, pending->name, NULL);
    /* One that began and never ended took the runner down with it. */
    struct report_test test = {pending->status ?: TEST_FAILED, id, lines->group,
                               *pending->name ? pending->name : NULL, buf_str(&pending->message)};
    report_add(lines->sink, lines->rule, &test);
}

static void end_group(struct report_lines *lines, bool failed)
{
    for (size_t i = 0; i < lines->count; i++) {
        failed &= lines->tests[i].status == TEST_PASSED || lines->tests[i].status == TEST_SKIPPED;
        if (lines->group)
            send_test(lines, &lines->tests[i]);
        buf_free(&lines->tests[i].message);
    }
    if (failed && lines->group)
        report_add(lines->sink, lines->rule,
                   &(struct report_test){TEST_ERROR, lines->group, lines->group});
    free(TAKE(lines->tests));
    free(TAKE(lines->group));
    table_free(&lines->names);
    lines->count = lines->current = 0;
}

static bool has_group(const struct pattern *pattern, const char *name)
{
    AUTO_FREE char *text = pattern_group(pattern, name);
    return text;
}

/* Makes the test that the match names the current one. NULL if there are too many. */
static struct pending *enter_test(struct report_lines *lines, const struct pattern *match)
{
    AUTO_FREE char *given = pattern_group(match, "name") ?: xstrdup("");
    AUTO_BUF name = {0};
    if (lines->patterns[UNSTABLE])
        pattern_strip(lines->patterns[UNSTABLE], given, strlen(given), &name);
    else
        buf_add_str(&name, given);
    if (lines->count > TEST_MAX_RESULTS)
        return NULL;
    struct table_slot *slot = table_slot(&lines->names, buf_str(&name), name.len);
    if (!slot->value) {
        PUSH(lines->tests, lines->count)->name = slot->key;
        slot->value = (void *)(uintptr_t)lines->count;
    }
    lines->current = (uintptr_t)slot->value;
    return &lines->tests[lines->current - 1];
}

static void take_result(struct report_lines *lines, const struct pattern *match)
{
    struct pending *test = enter_test(lines, match);
    enum test_status status = has_group(match, "passed")    ? TEST_PASSED
                              : has_group(match, "skipped") ? TEST_SKIPPED
                                                            : TEST_FAILED;
    if (test && status > test->status)
        test->status = status;
    if (test && test->status != TEST_FAILED) {
        buf_free(&test->message);
        lines->current = 0;
    }
}

static bool matches(struct report_lines *lines, int kind)
{
    return lines->patterns[kind] &&
           pattern_find(lines->patterns[kind], buf_str(&lines->line), lines->line.len);
}

static void read_line(struct report_lines *lines)
{
    if (matches(lines, RESULT)) {
        take_result(lines, lines->patterns[RESULT]);
    } else if (matches(lines, OUTPUT)) {
        lines->current = 0;
        if (has_group(lines->patterns[OUTPUT], "name"))
            enter_test(lines, lines->patterns[OUTPUT]);
    } else if (matches(lines, STARTS)) {
        end_group(lines, false);
        lines->group = pattern_group(lines->patterns[STARTS], "group") ?: xstrdup("");
    } else if (matches(lines, ENDS)) {
        char *group = pattern_group(lines->patterns[ENDS], "group");
        if (group || !lines->patterns[STARTS]) {
            free(lines->group);
            lines->group = group ?: xstrdup("");
        }
        end_group(lines, has_group(lines->patterns[ENDS], "failed"));
    } else if (lines->current) {
        buf_add_char(&lines->line, '\n');
        report_extend_message(&lines->tests[lines->current - 1].message, lines->line.data,
                              lines->line.len);
    }
    buf_truncate(&lines->line, 0);
}

/* Without carriage returns and the sequences that set colours. */
static void drop_escapes(struct buf *line)
{
    size_t kept = 0;
    for (size_t at = 0; at < line->len; at++) {
        if (line->data[at] == '\033' && line->data[at + 1] == '[')
            at += 2 + strspn(line->data + at + 2, "0123456789;");
        else if (line->data[at] != '\r')
            line->data[kept++] = line->data[at];
    }
    buf_truncate(line, kept);
}

void report_lines_add(struct report_lines *lines, const char *bytes, size_t len)
{
    for (const char *end = bytes + len; bytes < end;) {
        const char *newline = memchr(bytes, '\n', end - bytes);
        size_t piece = (newline ?: end) - bytes;
        /* The end of a line is kept, since a result may follow a test's unfinished output. */
        buf_add(&lines->line, bytes, piece);
        if (lines->line.len > MAX_LINE)
            buf_consume(&lines->line, lines->line.len - MAX_LINE);
        if (!newline)
            return;
        drop_escapes(&lines->line);
        read_line(lines);
        bytes = newline + 1;
    }
}

int report_lines_new(struct report_sink *sink, const cJSON *rule, const char *group,
                     struct report_lines **out, struct error *err)
{
    static const char *const keys[KIND_COUNT] = {"result", "output", "starts", "ends", "unstable"};
    struct report_lines *lines = xcalloc(1, sizeof(*lines));
    *lines = (struct report_lines){sink, rule, .group = xstrdup_or_null(group)};
    for (size_t i = 0; i < KIND_COUNT; i++) {
        const cJSON *source = json_get(rule, keys[i]);
        if (source && pattern_compile(source, i != UNSTABLE, &lines->patterns[i], err) < 0) {
            report_lines_end(lines);
            return -1;
        }
    }
    *out = lines;
    return 0;
}

void report_lines_end(struct report_lines *lines)
{
    report_lines_add(lines, "\n", 1);
    end_group(lines, false);
    for (size_t i = 0; i < KIND_COUNT; i++)
        pattern_free(&lines->patterns[i]);
    buf_free(&lines->line);
    free(lines);
}
