#include "agent/tools/summary.h"

#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"

#include <inttypes.h>

enum { ESC = 0x1b, ERROR_BYTES = 240, MATCHED_BYTES = 1000 };

enum escape { PLAIN, AFTER_ESC, IN_SEQUENCE, IN_STRING };

struct digest {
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
    struct digest_findings findings;
};

struct digest *digest_new(struct failure_rules *rules, const char *root, size_t limit)
{
    struct digest *digest = xmalloc(sizeof(*digest));
    *digest = (struct digest){.rules = rules, .root = root, .limit = limit};
    return digest;
}

/* Keeps the whole lines within the last `size` bytes. */
static void trim_tail(struct digest *digest, size_t size)
{
    struct buf *tail = &digest->tail;
    if (tail->len <= size)
        return;
    const char *from = tail->data + tail->len - size - 1;
    buf_consume(tail, (const char *)memchr(from, '\n', size + 1) + 1 - tail->data);
    digest->tail_dropped = true;
}

static void keep_line(struct digest *digest, const struct buf *line, uint64_t excess)
{
    bool early = !digest->tail.len && digest->head.len + line->len <= digest->limit / 4;
    struct buf *part = early ? &digest->head : &digest->tail;
    if (early)
        text_add_utf8(part, buf_str(line), line->len);
    else
        buf_add(part, line->data, line->len);
    if (excess)
        buf_printf(part, " [%" PRIu64 " more bytes]", excess);
    buf_add_char(part, '\n');
    if (digest->tail.len > 4 * digest->limit)
        trim_tail(digest, digest->limit);
}

static void fold_repeats(struct digest *digest)
{
    if (digest->repeats > 2) {
        AUTO_BUF note = {0};
        buf_printf(&note, "[the line above repeats %" PRIu64 " more times]", digest->repeats);
        keep_line(digest, &note, 0);
    } else {
        for (uint64_t i = 0; i < digest->repeats; i++)
            keep_line(digest, &digest->previous, digest->previous_excess);
    }
    digest->repeats = 0;
}

/* The first places stay and the last slot follows the output, since a compiler's first error and a
 * traceback's last frame matter most. */
static void note_place(struct digest *digest, const char *file, int64_t line)
{
    struct digest_findings *found = &digest->findings;
    if ((*file == '/' && !path_below(file, digest->root)) || strstr(file, "node_modules/") ||
        strstr(file, "site-packages/"))
        return;
    for (size_t i = 0; i < found->place_count; i++)
        if (streq(found->places[i].file, file) && llabs(found->places[i].line - line) <= 2)
            return;
    if (found->place_count == DIGEST_PLACES)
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

static void note_error(struct digest *digest)
{
    digest->findings.errors++;
    if (digest->error_bytes >= digest->limit / 4)
        return;
    AUTO_FREE char *text = short_copy(&digest->line);
    for (size_t i = 0; i < digest->errors.len; i++)
        if (streq(error_text(digest->errors.items[i]), text))
            return;
    strv_printf(&digest->errors, "%" PRIu64 ": %s", digest->line_number, text);
    digest->error_bytes += strlen(digest->errors.items[digest->errors.len - 1]) + 1;
}

static bool has_words(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if ((unsigned char)text[i] >= 'A')
            return true;
    return false;
}

static void match_line(struct digest *digest, size_t len)
{
    const struct buf *line = &digest->line;
    struct failure_line read = failures_read_line(digest->rules, buf_str(line), len);
    if (read.is_error)
        note_error(digest);
    if (read.file)
        note_place(digest, read.file, read.line);
    free(read.file);
    failures_count_line(digest->rules, buf_str(line), len, &digest->findings.counts);
}

static void study_line(struct digest *digest)
{
    const struct buf *line = &digest->line;
    size_t len = line->len < MATCHED_BYTES ? line->len : MATCHED_BYTES;
    /* Matching is most of the cost, and a dump of numbers states no failure. */
    if (has_words(line->data, len))
        match_line(digest, len);
    if (len) {
        buf_truncate(&digest->last_words, 0);
        buf_add(&digest->last_words, line->data, len);
    }
}

static void end_line(struct digest *digest)
{
    bool first = digest->line_number++ == 0;
    if (!first && digest->line_excess == digest->previous_excess &&
        buf_equal(&digest->line, &digest->previous)) {
        digest->repeats++;
    } else {
        fold_repeats(digest);
        study_line(digest);
        keep_line(digest, &digest->line, digest->line_excess);
        struct buf spare = digest->previous;
        digest->previous = digest->line;
        digest->previous_excess = digest->line_excess;
        digest->line = spare;
    }
    digest->line_cut |= digest->line_excess > 0;
    buf_truncate(&digest->line, 0);
    digest->line_excess = 0;
    digest->after_return = false;
    digest->escape = PLAIN;
}

static void add_text(struct digest *digest, const char *bytes, size_t len)
{
    if (digest->after_return) {
        buf_truncate(&digest->line, 0);
        digest->line_excess = 0;
        digest->after_return = false;
    }
    size_t room = digest->limit / 4 - digest->line.len;
    size_t taken = len < room ? len : room;
    buf_add(&digest->line, bytes, taken);
    digest->line_excess += len - taken;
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

/* Steps over eight bytes at a time while none of them is below a space or is DEL. */
static size_t text_length(const char *bytes, size_t len)
{
    static const uint64_t ones = UINT64_MAX / 0xff;
    size_t at = 0;
    for (uint64_t word; at + sizeof(word) <= len; at += sizeof(word)) {
        memcpy(&word, bytes + at, sizeof(word));
        if (((word - ones * ' ') | (word + ones)) & ~word & ones * 0x80)
            break;
    }
    while (at < len && is_text(bytes[at]))
        at++;
    return at;
}

void digest_add(struct digest *digest, const char *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        size_t end = at + (digest->escape == PLAIN ? text_length(bytes + at, len - at) : 0);
        if (end > at) {
            add_text(digest, bytes + at, end - at);
            at = end;
            continue;
        }
        unsigned char byte = bytes[at++];
        if (byte == '\n')
            end_line(digest);
        else if (byte == '\r')
            digest->after_return = true;
        else if (byte == 0 && digest->escape == PLAIN)
            add_text(digest, " ", 1);
        else
            digest->escape = after_byte(digest->escape, byte);
    }
}

static void add_gap(const struct digest *digest, struct buf *out)
{
    buf_printf(out, "[... cut here; the output has %" PRIu64 " lines ...]\n", digest->line_number);
    bool any = false;
    for (size_t i = 0; i < digest->errors.len; i++) {
        const char *text = error_text(digest->errors.items[i]);
        if (strstr(buf_str(&digest->head), text) || strstr(buf_str(&digest->tail), text))
            continue;
        buf_printf(out, "line %s\n", digest->errors.items[i]);
        any = true;
    }
    if (any)
        buf_add_str(out, "[...]\n");
}

static uint64_t sign(const struct digest *digest)
{
    AUTO_BUF text = {0};
    for (size_t i = 0; i < digest->errors.len; i++)
        buf_printf(&text, "%s\n", error_text(digest->errors.items[i]));
    if (!text.len)
        buf_printf(&text, "%s%s", buf_str(&digest->head), buf_str(&digest->tail));
    return failures_signature(digest->rules, buf_str(&text), text.len);
}

bool digest_finish(struct digest *digest, struct buf *out, struct digest_findings *findings)
{
    if (digest->line.len)
        end_line(digest);
    fold_repeats(digest);
    struct buf tail = {0};
    text_add_utf8(&tail, buf_str(&digest->tail), digest->tail.len);
    buf_free(&digest->tail);
    digest->tail = tail;
    bool gap = digest->tail_dropped || digest->head.len + digest->tail.len > digest->limit;
    size_t used = digest->head.len + digest->error_bytes;
    if (gap)
        trim_tail(digest, used < digest->limit ? digest->limit - used : 0);
    buf_add_str(out, buf_str(&digest->head));
    if (gap)
        add_gap(digest, out);
    buf_add_str(out, buf_str(&digest->tail));

    *findings = digest->findings;
    findings->signature = sign(digest);
    findings->headline = digest->errors.len ? xstrdup(error_text(digest->errors.items[0]))
                                            : short_copy(&digest->last_words);
    bool lost = gap || digest->line_cut;
    buf_free(&digest->line);
    buf_free(&digest->previous);
    buf_free(&digest->head);
    buf_free(&digest->tail);
    buf_free(&digest->last_words);
    strv_free(&digest->errors);
    free(digest);
    return lost;
}

void digest_findings_free(struct digest_findings *findings)
{
    free(findings->headline);
    for (size_t i = 0; i < findings->place_count; i++)
        free(findings->places[i].file);
    *findings = (struct digest_findings){0};
}
