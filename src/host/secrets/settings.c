#include "host/secrets/settings.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <fcntl.h>

enum { FILE_MAX = 16 << 20 };

static const char BLANKS[] = " \t\r\n";

char *settings_path(const struct jail_plan *plan, const char *pattern)
{
    const char *close = text_after(pattern, "${") ? strchr(pattern, '}') : NULL;
    AUTO_FREE char *path = NULL;
    if (close) {
        AUTO_FREE char *name = xstrndup(pattern + 2, (size_t)(close - pattern - 2));
        char *fallback = strstr(name, ":-");
        if (fallback)
            *fallback = 0;
        const char *value = plan ? jail_plan_get_env(plan, name) : getenv(name);
        if (!value || *value != '/')
            value = fallback ? fallback + 2 : "?";
        pattern = path = xasprintf("%s%s", value, close + 1);
    }
    if (*pattern != '~')
        return *pattern == '/' ? path_absolute("/", pattern) : NULL;
    AUTO_FREE char *home = plan ? xstrdup(plan->home) : path_home();
    return home ? path_absolute(home, pattern + 1 + strspn(pattern + 1, "/")) : NULL;
}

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

static char *member_value(const cJSON *json, const char *setting)
{
    AUTO_STRV steps = {0};
    strv_split(&steps, setting, strlen(setting), '.');
    for (size_t i = 0; i < steps.len; i++)
        json = json_get(json, steps.items[i]);
    return json && cJSON_IsString(json) ? xstrdup(json->valuestring) : NULL;
}

static char *line_value(const struct buf *content, const char *setting)
{
    AUTO_STRV lines = {0};
    strv_split(&lines, buf_str(content), content->len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_FREE char *value = NULL;
        AUTO_FREE char *name = settings_split_line(lines.items[i], &value);
        if (name && streq(name, setting))
            return TAKE(value);
    }
    return NULL;
}

static char *file_value(const char *source, const char *mark)
{
    AUTO_FREE char *pattern = xstrndup(source, (size_t)(mark - source));
    AUTO_FREE char *path = settings_path(NULL, pattern);
    AUTO_BUF content = {0};
    AUTO_JSON *json = NULL;
    if (!path || fs_read_file(AT_FDCWD, path, FILE_MAX, &content, NULL) < 0)
        return NULL;
    json_decode_file(&content);
    if (settings_parse_json(buf_str(&content), &json, NULL) < 0)
        return line_value(&content, mark + 1);
    /* OpenCode's way to name a variable. */
    AUTO_FREE char *value = member_value(json, mark + 1);
    const char *name = value && text_ends_with(value, "}") ? text_after(value, "{env:") : NULL;
    if (!name)
        return TAKE(value);
    value[strlen(value) - 1] = 0;
    return text_env(name) ? xstrdup(text_env(name)) : NULL;
}

char *settings_look_up(const char *source)
{
    const char *mark = strrchr(source, '#');
    AUTO_FREE char *value = NULL;
    if (mark && strchr("/~$", *source))
        value = file_value(source, mark);
    else if (*source != '$' || (source = getenv(source + 1)))
        value = xstrdup(source);
    if (!value)
        return NULL;
    /* A key that was read from a file often comes with its newline. */
    const char *start = value + strspn(value, BLANKS);
    size_t len = strlen(start);
    while (len && strchr(BLANKS, start[len - 1]))
        len--;
    return len ? xstrndup(start, len) : NULL;
}

char *settings_replace(const char *text, const char *from, const char *to)
{
    struct buf out = {0};
    for (const char *found; (found = strstr(text, from)); text = found + strlen(from))
        buf_printf(&out, "%.*s%s", (int)(found - text), text, to);
    buf_add_str(&out, text);
    return buf_take(&out);
}
