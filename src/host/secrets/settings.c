#include "host/secrets/settings.h"

#include "common/base/text.h"

static const char BLANKS[] = " \t\r\n";

static const char *skip_string(const char *at)
{
    for (at++; *at && *at != '"'; at++)
        at += *at == '\\' && at[1];
    return at + (*at != 0);
}

static const char *skip_comment(const char *at)
{
    if (text_after(at, "//"))
        return at + strcspn(at, "\n");
    const char *end = text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;
    return end ? end + 2 : at;
}

int settings_parse_json(const char *text, cJSON **out, struct error *err)
{
    AUTO_BUF plain = {0};
    size_t comma = 0; /* one past the last comma, if only blanks have followed it */
    for (const char *at = text, *next; *at; at = next) {
        if ((next = skip_comment(at)) != at)
            continue;
        next = *at == '"' ? skip_string(at) : at + 1;
        if (comma && (*at == '}' || *at == ']'))
            plain.data[comma - 1] = ' ';
        buf_add(&plain, at, (size_t)(next - at));
        if (!strchr(BLANKS, *at))
            comma = *at == ',' ? plain.len : 0;
    }
    return json_parse(buf_str(&plain), plain.len, JSON_LOSSY, out, err);
}

void settings_print_json(const cJSON *json, struct buf *text)
{
    AUTO_FREE char *printed = cJSON_Print(json);
    if (!printed)
        alloc_exhausted();
    buf_truncate(text, 0);
    buf_printf(text, "%s\n", printed);
}

void settings_merge(cJSON *to, const cJSON *from)
{
    for (const cJSON *item = from->child; item; item = item->next) {
        cJSON *old = cJSON_GetObjectItemCaseSensitive(to, item->string);
        if (cJSON_IsObject(old) && cJSON_IsObject(item)) {
            settings_merge(old, item);
            continue;
        }
        cJSON_DeleteItemFromObjectCaseSensitive(to, item->string);
        json_add(to, item->string, cJSON_Duplicate(item, true));
    }
}

static char *unquoted(const char *text, size_t len)
{
    while (len && strchr(BLANKS, *text))
        text++, len--;
    const char *close = len && strchr("\"'", *text) ? memchr(text + 1, *text, len - 1) : NULL;
    if (close)
        return xstrndup(text + 1, (size_t)(close - text - 1));
    const char *comment = memmem(text, len, " #", 2);
    len = comment ? (size_t)(comment - text) : len;
    while (len && strchr(BLANKS, text[len - 1]))
        len--;
    return xstrndup(text, len);
}

char *settings_split_line(const char *line, char **value)
{
    line += strspn(line, BLANKS);
    line = text_after(line, "export ") ? text_after(line, "export ") : line;
    /* A colon counts only before a blank, since npm's names hold colons. */
    const char *mark = line;
    while (*mark && *mark != '=' && !(*mark == ':' && strchr(BLANKS, mark[1])))
        mark++;
    if (!*mark || strchr("#;[", *line))
        return NULL;
    *value = unquoted(mark + 1, strlen(mark + 1));
    return unquoted(line, (size_t)(mark - line));
}
