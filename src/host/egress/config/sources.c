#include "host/egress/config/sources.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/secrets/settings.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

enum { FILE_MAX = 16 << 20 };

static const char BLANKS[] = " \t\r\n";

char *source_path(const struct jail_plan *plan, const char *pattern)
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

/* A key that was read from a file often comes with its newline. */
static void add_if_matching(const char *glob, const char *name, const char *value,
                            struct strv *found)
{
    /* OpenCode's way to name a variable. */
    const char *variable = text_ends_with(value, "}") ? text_after(value, "{env:") : NULL;
    AUTO_FREE char *copy = variable ? xstrndup(variable, strlen(variable) - 1) : NULL;
    value = copy ? getenv(copy) ?: "" : value;
    value += strspn(value, BLANKS);
    size_t len = strlen(value);
    while (len && strchr(BLANKS, value[len - 1]))
        len--;
    if (len && fnmatch(glob, name, 0) == 0)
        strv_printf(found, "%s=%.*s", name, (int)len, value);
}

static char *join_names(const char *outer, const char *name)
{
    return xasprintf("%s%s%s", outer, *outer ? "." : "", name);
}

static void list_members(const cJSON *object, const char *outer, const char *glob,
                         struct strv *found)
{
    for (const cJSON *item = object->child; item && item->string; item = item->next) {
        AUTO_FREE char *name = join_names(outer, item->string);
        AUTO_BUF number = {0};
        if (cJSON_IsNumber(item) || cJSON_IsBool(item))
            json_print(&number, item);
        add_if_matching(glob, name, cJSON_IsString(item) ? item->valuestring : buf_str(&number),
                        found);
        list_members(item, name, glob, found);
    }
}

/* A list of NAME=VALUE, such as Aider's "api-key", reads as if it were a table. */
static void list_items(const char *text, const char *outer, const char *glob, struct strv *found)
{
    static const char between[] = "[], \t\r\"'";
    for (size_t len; *(text += strspn(text, between)) && *text != '#'; text += len) {
        AUTO_FREE char *item = xstrndup(text, len = strcspn(text, between));
        char *mark = strchr(item, '=');
        if (mark)
            *mark = '\0';
        AUTO_FREE char *name = join_names(outer, item);
        add_if_matching(glob, name, mark ? mark + 1 : "", found);
    }
}

static void list_lines(const struct buf *content, const char *glob, struct strv *found)
{
    AUTO_STRV lines = {0};
    AUTO_FREE char *table = xstrdup("");
    AUTO_FREE char *last = xstrdup("");
    strv_split(&lines, buf_str(content), content->len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], BLANKS);
        AUTO_FREE char *value = NULL;
        AUTO_FREE char *name = *line == '-' ? NULL : settings_split_line(line, &value);
        if (*line == '[') {
            free(table);
            table = xstrndup(line + strspn(line, "["), strcspn(line, "]") - strspn(line, "["));
        } else if (name) {
            free(last);
            last = join_names(table, name);
            add_if_matching(glob, last, value, found);
        }
        if (*line == '-' || (name && strchr(line, ':')))
            list_items(name ? value : line, last, glob, found);
    }
}

static void list_file(const char *path, const char *glob, struct strv *found)
{
    AUTO_BUF content = {0};
    AUTO_JSON *json = NULL;
    struct stat st;
    if (!path || stat(path, &st) < 0 || !S_ISREG(st.st_mode) ||
        fs_read_file(AT_FDCWD, path, FILE_MAX, &content, NULL) < 0)
        return;
    json_decode_file(&content);
    if (settings_parse_json(buf_str(&content), &json, NULL) == 0)
        list_members(json, "", glob, found);
    else
        list_lines(&content, glob, found);
}

/* In "profiles.{profile}.model", a setting of the same file says which is meant. */
static void list_settings(const char *path, const char *setting, struct strv *found)
{
    const char *open = strchr(setting, '{'), *close = open ? strchr(open, '}') : NULL;
    AUTO_STRV inner = {0};
    AUTO_FREE char *name = close ? xstrndup(open + 1, (size_t)(close - open - 1)) : NULL;
    list_file(path, name ? name : setting, name ? &inner : found);
    if (!close || !inner.len)
        return;
    AUTO_FREE char *whole = xasprintf("%.*s%s%s", (int)(open - setting), setting,
                                      strchr(inner.items[inner.len - 1], '=') + 1, close + 1);
    list_file(path, whole, found);
}

void source_list(const struct jail_plan *plan, const char *source, struct strv *found)
{
    const char *mark = strrchr(source, '#');
    for (char **entry = environ; !mark && entry && *entry; entry++) {
        AUTO_FREE char *name = xstrndup(*entry, strcspn(*entry, "="));
        add_if_matching(source + 1, name, getenv(name) ?: "", found);
    }
    if (!mark)
        return;
    AUTO_FREE char *pattern = xstrndup(source, (size_t)(mark - source));
    bool in_project = text_after(pattern, "./");
    AUTO_FREE char *path =
        in_project ? path_absolute(plan->volumes[0].source, pattern) : source_path(NULL, pattern);
    AUTO_FREE char *nearer = in_project ? path_absolute(plan->cwd, pattern) : NULL;
    list_settings(path, mark + 1, found);
    list_settings(nearer, mark + 1, found);
}

char *source_value(const struct jail_plan *plan, const char *source)
{
    if (!*source || !strchr("$/~.", *source))
        return xstrdup(source);
    AUTO_STRV found = {0};
    source_list(plan, source, &found);
    return found.len ? xstrdup(strchr(found.items[found.len - 1], '=') + 1) : NULL;
}

char *source_fill(const char *text, const char *field, const char *value)
{
    struct buf out = {0};
    for (const char *found; (found = strstr(text, field)); text = found + strlen(field))
        buf_printf(&out, "%.*s%s", (int)(found - text), text, value);
    buf_add_str(&out, text);
    return buf_take(&out);
}
