#include "agent/prompts/front_matter.h"

#include "common/base/strv.h"
#include "common/base/text.h"

static void add_trimmed(struct buf *value, const char *text)
{
    text += strspn(text, " \t");
    size_t len = strlen(text);
    while (len && strchr(" \t\r", text[len - 1]))
        len--;
    if (len && value->len)
        buf_add_char(value, ' ');
    text_add_utf8(value, text, len);
}

char *front_matter_get(const char *text, const char *key, size_t max)
{
    text += strspn(text, "\xef\xbb\xbf\xff\xfe \t\r\n"); /* a byte order mark, and blank lines */
    AUTO_STRV lines = {0};
    if (text_after(text, "---"))
        strv_split(&lines, text, strlen(text), '\n');
    AUTO_BUF value = {0};
    bool inside = false;
    for (size_t i = 1; i < lines.len && !text_after(lines.items[i], "---"); i++) {
        const char *line = lines.items[i], *rest = text_after(line, key);
        if (!strchr(" \t\r", *line)) {
            inside = rest && *rest == ':';
            line = inside ? rest + 1 + strspn(rest + 1, " \t") : "";
            /* A block scalar starts on the next line. */
            line = *line == '>' || *line == '|' ? "" : line;
        }
        if (inside)
            add_trimmed(&value, line);
    }
    bool quoted =
        value.len > 1 && strchr("\"'", *value.data) && value.data[value.len - 1] == *value.data;
    const char *start = buf_str(&value) + quoted;
    return xstrndup(start, text_utf8_cut(start, value.len - (quoted ? 2 : 0), max));
}
