#include "agent/tools/summary.h"

#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "host/box/replica/replica.h"

#include <inttypes.h>

enum { ESC = 0x1b, ERROR_BYTES = 240, MATCHED_BYTES = 1000 };

enum escape { PLAIN, AFTER_ESC, IN_SEQUENCE, IN_STRING };

struct summary {
    struct failure_rules *rules;
    const char *root;
    size_t limit;

    enum escape escape;
    bool after_return; /* more text replaces the line, as it does in a progress bar */
    struct buf line;
    uint64_t line_excess;
    uint64_t line_number;

    struct buf previous;
    uint64_t previous_excess;
    uint64_t repeats;

    struct buf head;
    struct buf tail; /* most of it is dropped, so it becomes UTF-8 only at the end */
    bool tail_dropped;
    bool line_cut;
    struct strv errors; /* "NUMBER: TEXT" */
    size_t error_bytes;
    struct buf last_words;
    struct summary_findings findings;
};

struct summary *summary_new(struct failure_rules *rules, const char *root, size_t limit)
{
    struct summary *summary = xmalloc(sizeof(*summary));
    *summary = (struct summary){.rules = rules, .root = root, .limit = limit};
    return summary;
}

/* Keeps the whole lines within the last `size` bytes. */
static void trim_tail(struct summary *summary, size_t size)
{
    struct buf *tail = &summary->tail;
    if (tail->len <= size)
        return;
    const char *from = tail->data + tail->len - size - 1;
    buf_consume(tail, (const char *)memchr(from, '\n', size + 1) + 1 - tail->data);
    summary->tail_dropped = true;
}

static void keep_line(struct summary *summary, const struct buf *line, uint64_t excess)
{
    bool early = !summary->tail.len && summary->head.len + line->len <= summary->limit / 4;
    struct buf *part = early ? &summary->head : &summary->tail;
    if (early)
        text_add_utf8(part, buf_str(line), line->len);
    else
        buf_add(part, line->data, line->len);
    if (excess)
        buf_printf(part, " [%" PRIu64 " more bytes]", excess);
    buf_add_char(part, '\n');
    if (summary->tail.len > 4 * summary->limit)
        trim_tail(summary, summary->limit);
}

static void fold_repeats(struct summary *summary)
{
    if (summary->repeats > 2) {
        AUTO_BUF note = {0};
        buf_printf(&note, "[the line above repeats %" PRIu64 " more times]", summary->repeats);
        keep_line(summary, &note, 0);
    } else {
        for (uint64_t i = 0; i < summary->repeats; i++)
            keep_line(summary, &summary->previous, summary->previous_excess);
    }
    summary->repeats = 0;
}

/* The first places stay and the last slot follows the output, since a compiler's first error and a
 * traceback's last frame matter most. */
static void note_place(struct summary *summary, const char *file, int64_t line)
{
    struct summary_findings *found = &summary->findings;
    if ((*file == '/' && !path_below(replica_strip_root(file), summary->root)) ||
        strstr(file, "node_modules/") || strstr(file, "site-packages/"))
        return;
    for (size_t i = 0; i < found->place_count; i++)
        if (streq(found->places[i].file, file) && llabs(found->places[i].line - line) <= 2)
            return;
    if (found->place_count == SUMMARY_PLACES)
        free(found->places[--found->place_count].file);
    found->places[found->place_count].file = xstrdup(file);
    found->places[found->place_count++].line = line;
}

static char *short_copy(const struct buf *line)
{
    AUTO_BUF copy = {0};
    size_t indent = strspn(buf_str(line), " \t");
    const char *text = buf_str(line) + indent;
    text_add_utf8(&copy, text, text_utf8_cut(text, line->len - indent, ERROR_BYTES));
    return buf_take(&copy);
}

static const char *error_text(const char *numbered)
{
    return strchr(numbered, ' ') + 1;
}

static void note_error(struct summary *summary)
{
    summary->findings.errors++;
    if (summary->error_bytes >= summary->limit / 4)
        return;
    AUTO_FREE char *text = short_copy(&summary->line);
    for (size_t i = 0; i < summary->errors.len; i++)
        if (streq(error_text(summary->errors.items[i]), text))
            return;
    strv_printf(&summary->errors, "%" PRIu64 ": %s", summary->line_number, text);
    summary->error_bytes += strlen(summary->errors.items[summary->errors.len - 1]) + 1;
}

static bool has_words(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if ((unsigned char)text[i] >= 'A')
            return true;
    return false;
}

static void match_line(struct summary *summary, size_t len)
{
    const struct buf *line = &summary->line;
    struct failure_line read = failures_read_line(summary->rules, buf_str(line), len);
    if (read.is_error)
        note_error(summary);
    if (read.file)
        note_place(summary, read.file, read.line);
    free(read.file);
    failures_count_line(summary->rules, buf_str(line), len, &summary->findings.counts);
}

static void study_line(struct summary *summary)
{
    const struct buf *line = &summary->line;
    size_t len = line->len < MATCHED_BYTES ? line->len : MATCHED_BYTES;
    /* Matching is most of the cost, and a dump of numbers states no failure. */
    if (has_words(line->data, len))
        match_line(summary, len);
    if (len) {
        buf_truncate(&summary->last_words, 0);
        buf_add(&summary->last_words, line->data, len);
    }
}

static void end_line(struct summary *summary)
{
    bool first = summary->line_number++ == 0;
    if (!first && summary->line_excess == summary->previous_excess &&
        buf_equal(&summary->line, &summary->previous)) {
        summary->repeats++;
    } else {
        fold_repeats(summary);
        study_line(summary);
        keep_line(summary, &summary->line, summary->line_excess);
        struct buf spare = summary->previous;
        summary->previous = summary->line;
        summary->previous_excess = summary->line_excess;
        summary->line = spare;
    }
    summary->line_cut |= summary->line_excess > 0;
    buf_truncate(&summary->line, 0);
    summary->line_excess = 0;
    summary->after_return = false;
    summary->escape = PLAIN;
}

static void add_text(struct summary *summary, const char *bytes, size_t len)
{
    if (summary->after_return) {
        buf_truncate(&summary->line, 0);
        summary->line_excess = 0;
        summary->after_return = false;
    }
    size_t room = summary->limit / 4 - summary->line.len;
    size_t taken = len < room ? len : room;
    buf_add(&summary->line, bytes, taken);
    summary->line_excess += len - taken;
}

/* ECMA-48. A newline ends any of these, so that a broken one cannot swallow the rest. */
static enum escape after_byte(enum escape state, unsigned char byte)
{
    if (byte == ESC)
        return AFTER_ESC;
    if (state == IN_STRING)
        return byte == '\a' ? PLAIN : IN_STRING;
    if (state == IN_SEQUENCE)
        return byte >= '@' ? PLAIN : IN_SEQUENCE;
    if (state == PLAIN)
        return PLAIN;
    if (byte == '[')
        return IN_SEQUENCE;
    if (byte && strchr("]PX^_", byte))
        return IN_STRING;
    return byte >= ' ' && byte < '0' ? AFTER_ESC : PLAIN;
}

static bool is_text(unsigned char byte)
{
    return (byte >= ' ' && byte != 0x7f) || byte == '\t';
}

static size_t text_length(const char *bytes, size_t len)
{
    size_t at = 0;
    while (at < len && is_text(bytes[at]))
        at++;
    return at;
}

void summary_add(struct summary *summary, const char *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        size_t end = at + (summary->escape == PLAIN ? text_length(bytes + at, len - at) : 0);
        if (end > at) {
            add_text(summary, bytes + at, end - at);
            at = end;
            continue;
        }
        unsigned char byte = bytes[at++];
        if (byte == '\n')
            end_line(summary);
        else if (byte == '\r')
            summary->after_return = true;
        else if (byte == 0 && summary->escape == PLAIN)
            add_text(summary, " ", 1);
        else
            summary->escape = after_byte(summary->escape, byte);
    }
}

static void add_gap(const struct summary *summary, struct buf *out)
{
    buf_printf(out, "[... cut here; the output has %" PRIu64 " lines ...]\n", summary->line_number);
    bool any = false;
    for (size_t i = 0; i < summary->errors.len; i++) {
        const char *text = error_text(summary->errors.items[i]);
        if (strstr(buf_str(&summary->head), text) || strstr(buf_str(&summary->tail), text))
            continue;
        buf_printf(out, "line %s\n", summary->errors.items[i]);
        any = true;
    }
    if (any)
        buf_add_str(out, "[...]\n");
}

static uint64_t sign(const struct summary *summary)
{
    AUTO_BUF text = {0};
    for (size_t i = 0; i < summary->errors.len; i++)
        buf_printf(&text, "%s\n", error_text(summary->errors.items[i]));
    if (!text.len)
        buf_printf(&text, "%s%s", buf_str(&summary->head), buf_str(&summary->tail));
    return failures_signature(summary->rules, buf_str(&text), text.len);
}

bool summary_finish(struct summary *summary, struct buf *out, struct summary_findings *findings)
{
    if (summary->line.len)
        end_line(summary);
    fold_repeats(summary);
    struct buf tail = {0};
    text_add_utf8(&tail, buf_str(&summary->tail), summary->tail.len);
    buf_free(&summary->tail);
    summary->tail = tail;
    bool gap = summary->tail_dropped || summary->head.len + summary->tail.len > summary->limit;
    size_t used = summary->head.len + summary->error_bytes;
    if (gap)
        trim_tail(summary, used < summary->limit ? summary->limit - used : 0);
    buf_add_str(out, buf_str(&summary->head));
    if (gap)
        add_gap(summary, out);
    buf_add_str(out, buf_str(&summary->tail));

    *findings = summary->findings;
    findings->signature = sign(summary);
    findings->headline = summary->errors.len ? xstrdup(error_text(summary->errors.items[0]))
                                             : short_copy(&summary->last_words);
    bool lost = gap || summary->line_cut;
    buf_free(&summary->line);
    buf_free(&summary->previous);
    buf_free(&summary->head);
    buf_free(&summary->tail);
    buf_free(&summary->last_words);
    strv_free(&summary->errors);
    free(summary);
    return lost;
}

void summary_findings_free(struct summary_findings *findings)
{
    free(findings->headline);
    for (size_t i = 0; i < findings->place_count; i++)
        free(findings->places[i].file);
    *findings = (struct summary_findings){0};
}
