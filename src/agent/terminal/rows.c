#include "agent/terminal/rows.h"

#include "common/base/text.h"

#include <uniwidth.h>

enum { LEAST_ROOM = 4 };

void rows_add_safe(struct buf *styled, const char *bytes, size_t len)
{
    AUTO_BUF printable = {0};
    text_add_printable(&printable, bytes, len - (len && bytes[len - 1] == '\r'));
    for (const char *at = buf_str(&printable); *at; at++)
        if (*at == '\t' || *at == '\n')
            buf_add_str(styled, *at == '\t' ? "    " : " ");
        else
            buf_add_char(styled, *at);
}

/* Returns the length of the character or the escape at `text`. */
static size_t step(const char *text, int *columns)
{
    uint32_t code = 0;
    size_t len = text_utf8_char(text, strnlen(text, 4), &code);
    *columns = len && uc_width(code, "UTF-8") > 0 ? uc_width(code, "UTF-8") : 0;
    return *text == '\033' ? strcspn(text, "m") + 1 : len ?: 1;
}

int rows_measure(const char *styled)
{
    int sum = 0;
    for (int columns; *styled; sum += columns)
        styled += step(styled, &columns);
    return sum;
}

/* How many bytes fit, which is at least one character. */
static size_t fit(const char *text, int room, bool between_words)
{
    size_t len = 0, word_end = 0;
    for (int used = 0, columns; text[len]; used += columns) {
        size_t size = step(text + len, &columns);
        if (text[len] == ' ' && used > room / 2)
            word_end = len;
        if (used && used + columns > room)
            return between_words && word_end ? word_end : len;
        len += size;
    }
    return len;
}

void rows_wrap(struct rows *rows, const char *lead, const char *styled)
{
    /* A lead that leaves no room becomes part of the text. */
    bool crowds = rows->width - rows_measure(lead) < LEAST_ROOM * 2 && rows_measure(lead) > 2;
    AUTO_FREE char *joined = crowds ? xasprintf("%s%s", lead + strspn(lead, " "), styled) : NULL;
    lead = crowds ? "  " : lead;
    styled = joined ?: styled;
    int indent = rows_measure(lead);
    int room = rows->width - indent < LEAST_ROOM ? LEAST_ROOM : rows->width - indent;
    AUTO_BUF style = {0};
    do {
        struct buf row = {0};
        size_t len = fit(styled, room, true);
        buf_printf(&row, "%*s%s", *lead ? 0 : indent, lead, buf_str(&style));
        buf_add(&row, styled, len);
        for (const char *at = styled; (at = memchr(at, '\033', styled + len - at)); at++)
            if (text_after(at, ROWS_PLAIN))
                buf_truncate(&style, 0);
            else
                buf_add(&style, at, strcspn(at, "m") + 1);
        buf_add_str(&row, style.len ? ROWS_PLAIN : "");
        strv_add_owned(&rows->lines, buf_take(&row));
        styled += len + (styled[len] == ' ');
        lead = "";
    } while (*styled);
}

void rows_wrap_safe(struct rows *rows, const char *lead, const char *style, const char *text)
{
    AUTO_FREE char *indent = xasprintf("%*s", rows_measure(lead), "");
    while (*text) {
        AUTO_BUF styled = {0};
        size_t len = strcspn(text, "\n");
        buf_add_str(&styled, style);
        rows_add_safe(&styled, text, len);
        rows_wrap(rows, lead, buf_str(&styled));
        text += len + (text[len] == '\n');
        lead = indent;
    }
}

void rows_clip(struct rows *rows, const char *lead, const char *style, const char *text)
{
    AUTO_BUF safe = {0};
    rows_add_safe(&safe, text, strlen(text));
    int room = rows->width - rows_measure(lead);
    bool fits = !buf_str(&safe)[fit(buf_str(&safe), room, false)];
    size_t len = fits ? safe.len : fit(buf_str(&safe), room - (int)strlen("..."), false);
    strv_printf(&rows->lines, "%s%s%.*s%s%s", lead, style, (int)len, buf_str(&safe),
                fits ? "" : "...", *style ? ROWS_PLAIN : "");
}

void rows_skip(struct rows *rows)
{
    strv_add(&rows->lines, "");
}

void rows_print(struct buf *out, const char *row, bool colour)
{
    for (int columns; *row;) {
        size_t len = step(row, &columns);
        buf_add(out, row, colour || *row != '\033' ? len : 0);
        row += len;
    }
}

void rows_free(struct rows *rows)
{
    strv_free(&rows->lines);
}
