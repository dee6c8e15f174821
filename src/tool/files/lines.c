#include "tool/files/lines.h"

#include "tool/files/tool.h"

#include <ctype.h>
#include <string.h>

struct files_line files_line_at(const char *text, size_t len)
{
    const char *newline = memchr(text, '\n', len);
    if (!newline)
        return (struct files_line){text, (uint32_t)len, 0};
    bool crlf = newline > text && newline[-1] == '\r';
    return (struct files_line){text, (uint32_t)(newline - text) - crlf, 1 + crlf};
}

void files_lines_split(const char *text, size_t len, struct files_lines *out)
{
    for (size_t at = 0; at < len;) {
        struct files_line line = files_line_at(text + at, len - at);
        *PUSH(out->items, out->count) = line;
        at += line.len + line.ending;
    }
}

void files_lines_free(struct files_lines *lines)
{
    free(lines->items);
    *lines = (struct files_lines){0};
}

bool files_line_equal(struct files_line a, struct files_line b)
{
    return a.len == b.len && memcmp(a.text, b.text, a.len) == 0;
}

struct files_line files_line_trim_end(struct files_line line)
{
    while (line.len && isblank((unsigned char)line.text[line.len - 1]))
        line.len--;
    return line;
}

struct files_line files_line_trim(struct files_line line)
{
    for (; line.len && isblank((unsigned char)*line.text); line.len--)
        line.text++;
    return files_line_trim_end(line);
}

size_t files_lines_index(const struct files_lines *lines, const char *byte)
{
    size_t low = 0, high = lines->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (lines->items[middle].text <= byte)
            low = middle;
        else
            high = middle;
    }
    return low;
}

const char *files_lines_ending(const struct files_lines *lines, size_t index)
{
    for (size_t i = index < lines->count ? index + 1 : lines->count; i--;)
        if (lines->items[i].ending)
            return lines->items[i].ending == 2 ? "\r\n" : "\n";
    return "\n";
}

size_t files_count_newlines(const char *text, size_t len)
{
    size_t count = 0;
    for (const char *end = text + len; (text = memchr(text, '\n', (size_t)(end - text))); text++)
        count++;
    return count;
}

bool files_is_ascii(const char *text, size_t len)
{
    uint64_t bits = 0, word;
    for (; len >= sizeof(word); len -= sizeof(word), text += sizeof(word)) {
        memcpy(&word, text, sizeof(word));
        bits |= word;
    }
    while (len)
        bits |= (unsigned char)text[--len];
    return !(bits & 0x8080808080808080U);
}

void files_add_numbered(struct buf *out, size_t number, struct files_line line, size_t max)
{
    buf_printf(out, "%zu\t", number);
    files_add_clipped(out, line.text, line.len, max);
    buf_add_char(out, '\n');
}
