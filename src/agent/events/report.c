#include "agent/events/report.h"

#include "agent/events/display.h"
#include "common/base/fd.h"
#include "common/base/interrupt.h"
#include "common/base/text.h"

struct report report_open(int fd, bool json)
{
    return (struct report){.fd = fd, .json = json, .colour = !json && text_wants_colour(fd)};
}

cJSON *report_new(const char *type)
{
    cJSON *event = cJSON_CreateObject();
    json_add_string(event, "type", type);
    return event;
}

void report_add_count(cJSON *event, const char *key, int64_t count)
{
    json_add(event, key, count < 0 ? cJSON_CreateNull() : cJSON_CreateNumber((double)count));
}

void report_replace(cJSON *event, const cJSON *values)
{
    const cJSON *value;
    cJSON_ArrayForEach(value, values)
        cJSON_ReplaceItemInObjectCaseSensitive(event, value->string, cJSON_Duplicate(value, true));
}

static void deliver(const struct report *report, struct buf *out)
{
    if (fd_write_all(report->fd, buf_str(out), out->len) < 0)
        interrupt_raise();
    buf_truncate(out, 0);
}

static void blank(const void *secrets, struct buf *text)
{
    AUTO_BUF given = *text;
    *text = (struct buf){0};
    text_add_blanked(text, buf_str(&given), given.len, secrets, TEXT_SECRET_MIN);
}

/* A key that lies in the workspace can turn up in whatever a command or a check printed. */
static void blank_keys(const struct report *report, cJSON *event)
{
    if (report->secrets)
        json_edit_strings(event, blank, report->secrets);
}

static void keep(const struct report *report, const cJSON *event)
{
    /* A full disk is reported when the task's state is saved. */
    if (report->journal > 0 && !json_is(event, "type", "progress"))
        json_write_line(report->journal, event);
}

void report_keep(struct report *report, cJSON *event)
{
    blank_keys(report, event);
    keep(report, event);
    cJSON_Delete(event);
}

static void send_held(struct report *report, size_t len)
{
    if (!len)
        return;
    AUTO_JSON *event = report_new(report->held_is_reasoning ? "reasoning" : "text");
    json_add_bytes(event, "text", report->held.data, len);
    blank_keys(report, event);
    json_write_line(report->fd, event);
    buf_consume(&report->held, len);
}

void report_send(struct report *report, cJSON *event)
{
    AUTO_BUF out = {0};
    send_held(report, report->held.len);
    buf_free(&report->held);
    blank_keys(report, event);
    keep(report, event);
    if (report->copy > 0)
        json_write_line(report->copy, event);
    if (report->json) {
        json_print(&out, event);
        buf_add_char(&out, '\n');
    } else {
        /* The line must end before a remark goes to stderr. */
        display_end_text(report, &out);
        deliver(report, &out);
        display_event(report, event, &out);
    }
    deliver(report, &out);
    cJSON_Delete(event);
}

void report_remark(struct report *report, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    cJSON *event = report_new("remark");
    json_add_string(event, "text", text);
    report_send(report, event);
}

/* A key has no space in it, so it can be blanked if words are sent whole. */
static void stream(struct report *report, bool is_reasoning, const char *text, size_t len)
{
    struct buf *held = &report->held;
    if (report->held_is_reasoning != is_reasoning)
        send_held(report, held->len);
    report->held_is_reasoning = is_reasoning;
    size_t before = held->len;
    buf_add(held, text, len);
    size_t whole = held->len;
    while (whole > before && held->data[whole - 1] > ' ' && held->data[whole - 1] <= '~')
        whole--;
    send_held(report, whole > before ? whole : 0);
}

void report_text(struct report *report, bool is_reasoning, const char *text, size_t len)
{
    if (report->streams)
        stream(report, is_reasoning, text, len);
    if (report->json)
        return;
    AUTO_BUF out = {0};
    display_text(report, text, len, &out);
    report->streamed = true;
    deliver(report, &out);
}
