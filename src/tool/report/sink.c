#include "tool/report/sink.h"

#include "common/base/table.h"
#include "common/base/text.h"
#include "common/wire/tool.h"

#include <inttypes.h>

enum { MAX_NAME = 1000 };

static void write_line(struct report_sink *sink, const cJSON *rule, cJSON *line)
{
    AUTO_BUF text = {0};
    json_add_string(line, "runner", json_get_string(rule, "name"));
    json_print(&text, line);
    fprintf(sink->out, "%s\n", buf_str(&text));
}

/* A test's parameters, however long, are part of its name. */
static void add_name(cJSON *line, const char *key, const char *name)
{
    size_t len = strlen(name);
    AUTO_FREE char *shortened =
        len > MAX_NAME ? xasprintf("%.*s...%016" PRIx64, (int)text_utf8_cut(name, len, MAX_NAME),
                                   name, hash_bytes(name, len))
                       : NULL;
    json_add_string(line, key, shortened ?: name);
}

void report_add(struct report_sink *sink, const cJSON *rule, const struct report_test *test)
{
    if (sink->count++ >= TEST_MAX_RESULTS) {
        if (sink->count == TEST_MAX_RESULTS + 1)
            report_damaged(sink, rule, "it has too many tests");
        return;
    }
    AUTO_JSON *line = cJSON_CreateObject();
    json_add_int(line, "status", test->status);
    add_name(line, "id", tool_plain_path(test->id));
    add_name(line, "group", tool_plain_path(test->group ?: ""));
    if (test->name)
        add_name(line, "name", test->name);
    if (test->status >= TEST_FAILED && test->message) {
        AUTO_BUF message = {0};
        report_extend_message(&message, test->message, strlen(test->message));
        json_add_string(line, "message", buf_str(&message));
    }
    sink->hidden_failure |= test->status >= TEST_FAILED && json_get_bool(rule, "lenient", false);
    write_line(sink, rule, line);
}

void report_damaged(struct report_sink *sink, const cJSON *rule, const char *why)
{
    AUTO_JSON *line = cJSON_CreateObject();
    json_add_string(line, "damaged", why);
    write_line(sink, rule, line);
}

char *report_join(const cJSON *rule, const char *first, const char *second, const char *third)
{
    const char *parts[] = {first, second, third};
    AUTO_BUF id = {0};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        if (parts[i] && *parts[i])
            buf_printf(&id, "%s%s", id.len ? json_get_string(rule, "joint") ?: " " : "", parts[i]);
    return buf_take(&id);
}

void report_extend_message(struct buf *message, const char *bytes, size_t len)
{
    static const char gap[] = "\n[...]\n";
    enum { HEAD = REPORT_MAX_MESSAGE / 4, TAIL = REPORT_MAX_MESSAGE / 2 };
    buf_add(message, bytes, len);
    if (message->len <= REPORT_MAX_MESSAGE)
        return;
    memcpy(message->data + HEAD, gap, sizeof(gap) - 1);
    memmove(message->data + HEAD + sizeof(gap) - 1, message->data + message->len - TAIL, TAIL);
    buf_truncate(message, HEAD + sizeof(gap) - 1 + TAIL);
}
