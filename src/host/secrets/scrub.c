#include "host/secrets/scrub.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "host/secrets/find.h"
#include "host/secrets/settings.h"

#include <ctype.h>
#include <fnmatch.h>

enum { COUNT_DIGITS_MAX = 9 };

static const char *find(const char *at, const char *end, const char *what)
{
    return memmem(at, (size_t)(end - at), what, strlen(what));
}

static void add_range(struct buf *out, const char *from, const char *to)
{
    buf_add(out, from, (size_t)(to - from));
}

static const char *after(const char *at, const char *end, const char *what)
{
    const char *found = find(at, end, what);
    return found ? found + strlen(what) : end;
}

static void replace(struct buf *text, const struct buf *with)
{
    buf_free(text);
    *text = *with;
}

/* An SSH URL keeps the user's name. */
static void scrub_urls(struct buf *content)
{
    struct buf kept = {0}, *out = &kept;
    const char *text = buf_str(content), *end = text + content->len;
    for (const char *mark; (mark = find(text, end, "://"));) {
        bool ssh = mark - text >= 3 && memcmp(mark - 3, "ssh", 3) == 0;
        const char *login = mark + 3, *host = login;
        for (const char *at = login; at < end && !strchr("/ \t\r\n\"<>", *at); at++)
            host = *at == '@' ? at + 1 : host;
        add_range(out, text, login);
        if (ssh && host > login) {
            const char *colon = find(login, host, ":");
            add_range(out, login, colon ? colon : host - 1);
            buf_add_char(out, '@');
        }
        text = host;
    }
    add_range(out, text, end);
    replace(content, out);
}

void scrub_text(const struct secret_rules *rules, enum secret_syntax syntax, struct buf *text)
{
    scrub_urls(text);
    struct buf out = {0};
    size_t copied = 0;
    for (struct secret_match match = {0}; secret_find(rules, syntax, text, &match);
         copied = match.end) {
        buf_add(&out, text->data + copied, match.start - copied);
        buf_add_str(&out, SECRET_PLACEHOLDER);
    }
    buf_add(&out, buf_str(text) + copied, text->len - copied);
    replace(text, &out);
}

static bool is_name_char(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static bool is_secret_name(const struct secret_rules *rules, const char *from, const char *to)
{
    AUTO_FREE char *name = xstrndup(from, (size_t)(to - from));
    return secret_may_name_credential(rules, name);
}

/* Such as "max_tokens: 8192". */
static bool is_count_or_switch(const char *name, const char *name_end, const char *value)
{
    value += strspn(value, " ");
    size_t digits = strspn(value, "0123456789_");
    AUTO_FREE char *copy = xstrndup(name, (size_t)(name_end - name));
    const char *rest = text_after(value, "true") ? value + 4 : text_after(value, "false");
    if (digits && digits <= COUNT_DIGITS_MAX && strcasestr(copy, "token"))
        rest = value + digits;
    return rest && strchr(" \t\r\n,}", *rest);
}

/* Whether any NAME=VALUE or NAME: VALUE within a text, such as a command line, is secret. */
static bool assigns_secret(const struct secret_rules *rules, const char *text)
{
    for (const char *mark = text; (mark = strpbrk(mark, "=:")); mark++) {
        const char *end = mark;
        while (end > text && strchr(" \t\"'", end[-1]))
            end--;
        const char *start = end;
        while (start > text && is_name_char(start[-1]))
            start--;
        bool is_host = start > text && start[-1] == '/' && *mark == ':';
        if (start < end && !is_host && is_secret_name(rules, start, end) &&
            !is_count_or_switch(start, end, mark + 1))
            return true;
    }
    return false;
}

/* "--token" makes the next argument a secret. */
static bool has_secret_flag(const struct secret_rules *rules, const char *text)
{
    for (const char *at = text; (at = strstr(at, "--"));) {
        const char *start = at;
        while (is_name_char(*at))
            at++;
        if (start > text && strchr("\"'", start[-1]) && is_secret_name(rules, start, at))
            return true;
    }
    return false;
}

/* Paths hold hashes, as those of Nix do. */
static bool has_random_word(const char *text)
{
    for (size_t len; *(text += strspn(text, " \t\r\n=\"'")); text += len) {
        len = strcspn(text, " \t\r\n=\"'");
        if (*text != '/' && secret_has_random_run(text, len))
            return true;
    }
    return false;
}

static bool holds_credential(const struct secret_rules *rules, const char *text)
{
    AUTO_BUF copy = {0};
    buf_add_str(&copy, text);
    scrub_text(rules, SECRET_SETTINGS, &copy);
    return !streq(buf_str(&copy), text) || strstr(text, SECRET_PLACEHOLDER);
}

bool scrub_looks_secret(const struct secret_rules *rules, const char *text)
{
    return holds_credential(rules, text) || has_random_word(text) || strstr(text, "Bearer ") ||
           assigns_secret(rules, text) || has_secret_flag(rules, text);
}

static bool is_omitted(const cJSON *omit, const char *name)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, omit)
        if (name && streq(item->valuestring, name))
            return true;
    return false;
}

/* "{env:NAME}" and "${NAME}" only say where a secret is. */
static bool is_reference(const char *text)
{
    return (text_after(text, "{env:") || text_after(text, "${")) &&
           strchr(text, '}') == text + strlen(text) - 1;
}

/* `before` is the string that precedes an array's item, or NULL. */
static bool must_go(const struct secret_rules *rules, const cJSON *item, const char *before)
{
    const char *flag = before && *before == '-' && !strpbrk(before, "= ") ? before : NULL;
    const char *name = item->string ? item->string : flag;
    bool named = name && secret_may_name_credential(rules, name);
    if (!cJSON_IsString(item))
        return named && item->child;
    return !is_reference(item->valuestring) &&
           (named || scrub_looks_secret(rules, item->valuestring));
}

/* Dropping a rule that denies something would loosen the guest's own permissions. */
static bool is_restriction(const cJSON *item)
{
    return (item->string && streq(item->string, "deny")) ||
           (cJSON_IsString(item) && streq(item->valuestring, "deny"));
}

static void scrub_members(const struct secret_rules *rules, const cJSON *omit, cJSON *parent)
{
    AUTO_FREE char *before = NULL;
    for (cJSON *item = parent->child, *next; item; item = next) {
        next = item->next;
        bool denies = is_restriction(item);
        bool goes = !denies && (is_omitted(omit, item->string) || must_go(rules, item, before));
        free(before);
        before = cJSON_IsString(item) ? xstrdup(item->valuestring) : NULL;
        if (goes)
            cJSON_Delete(cJSON_DetachItemViaPointer(parent, item));
        else if (!denies)
            scrub_members(rules, omit, item);
    }
}

static int scrub_json(const struct secret_rules *rules, const cJSON *omit, struct buf *text,
                      struct error *err)
{
    AUTO_JSON *json = NULL;
    if (settings_parse_json(buf_str(text), &json, err) < 0)
        return -1;
    scrub_members(rules, omit, json);
    settings_print_json(json, text);
    return 0;
}

/* What a TOML value has left open at the end of a line. */
struct nesting {
    int brackets;
    const char *quote;
};

static void follow_line(struct nesting *nesting, const char *line)
{
    static const char *const quotes[] = {"\"\"\"", "'''", "\"", "'"};
    for (const char *at = line; *at && *at != '\n' && (nesting->quote || *at != '#'); at++) {
        if (nesting->quote && text_after(at, nesting->quote)) {
            at += strlen(TAKE(nesting->quote)) - 1;
            continue;
        }
        if (nesting->quote) {
            at += *at == '\\' && *nesting->quote == '"' && at[1] && at[1] != '\n';
            continue;
        }
        nesting->brackets += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        for (size_t i = 0; i < ARRAY_LEN(quotes) && !nesting->quote; i++)
            nesting->quote = text_after(at, quotes[i]) ? quotes[i] : NULL;
        at += nesting->quote ? strlen(nesting->quote) - 1 : 0;
    }
    if (nesting->quote && !nesting->quote[1])
        nesting->quote = NULL;
}

static const char *next_line(const char *line)
{
    line = strchrnul(line, '\n');
    return line + (*line != 0);
}

/* A value goes on past its line after a backslash, and within brackets and triple quotes. */
static const char *end_of_value(const char *line)
{
    bool assigns = strchr("=:", line[strcspn(line, "=:#;[{\n")]);
    struct nesting nesting = {0};
    for (;;) {
        if (assigns)
            follow_line(&nesting, line);
        const char *start = line, *last = (line = next_line(line));
        while (last > start && strchr("\r\n", last[-1]))
            last--;
        if (!*line ||
            !(nesting.brackets > 0 || nesting.quote || (last > start && last[-1] == '\\')))
            return line;
    }
}

/* Lines that are indented further belong to a setting too, and so do the items of a YAML list. */
static const char *end_of_block(const char *first, const char *end)
{
    size_t depth = strspn(first, " \t");
    for (const char *line = end; *line; line = next_line(line)) {
        size_t indent = strspn(line, " \t");
        if (strchr("#\r\n", line[indent]))
            continue;
        if (indent < depth || (indent == depth && (line[indent] != '-' || first[depth] == '-')))
            break;
        end = next_line(line);
    }
    return end;
}

static bool is_secret_table(const struct secret_rules *rules, const char *header)
{
    const char *end = header + strcspn(header, "]\n"), *start = end;
    while (start > header && !strchr(".[", start[-1]))
        start--;
    return is_secret_name(rules, start, end);
}

/* As Yarn and Gradle have it, with only a blank between the name and the value. */
static bool starts_with_secret_name(const struct secret_rules *rules, const char *line)
{
    const char *end = line + strcspn(line, " \t\r\n="), *value = end + strspn(end, " \t");
    end -= end > line && end[-1] == '"';
    const char *start = end;
    while (start > line && is_name_char(start[-1]))
        start--;
    return start < end && !strchr("={[\r\n", *value) && is_secret_name(rules, start, end);
}

/* In YAML, all that hangs below a top-level name or item is one setting. */
static void scrub_lines(const struct secret_rules *rules, const cJSON *omit, bool yaml,
                        struct buf *text)
{
    struct buf out = {0};
    bool in_secret_table = false;
    scrub_urls(text);
    for (const char *line = buf_str(text), *end; *line; line = end) {
        const char *start = line + strspn(line, " \t");
        bool is_setting = !strchr("#;\r\n", *start);
        end = is_setting ? end_of_value(line) : next_line(line);
        end = is_setting && yaml ? end_of_block(line, end) : end;
        AUTO_FREE char *setting = xstrndup(line, (size_t)(end - line));
        AUTO_FREE char *value = NULL;
        AUTO_FREE char *name = settings_split_line(setting, &value);
        bool goes = is_omitted(omit, name) || scrub_looks_secret(rules, setting) ||
                    starts_with_secret_name(rules, start);
        if (!yaml && *start == '[')
            in_secret_table = goes || is_secret_table(rules, start);
        else if (goes && is_setting)
            end = end_of_block(line, end);
        if (!goes && !in_secret_table)
            buf_add_str(&out, setting);
    }
    replace(text, &out);
}

/* Drops each element with a secret's name. That goes for one in a comment too, but never takes the
 * comment's end with it. */
static void scrub_xml(const struct secret_rules *rules, struct buf *text)
{
    struct buf kept = {0}, *out = &kept;
    const char *at = buf_str(text), *end = at + text->len;
    const char *comment_end = at;
    for (const char *tag; (tag = find(at, end, "<"));) {
        if (tag >= comment_end && end - tag >= 4 && memcmp(tag, "<!--", 4) == 0)
            comment_end = after(tag + 4, end, "-->");
        const char *name_end = tag + 1;
        while (name_end < end && is_name_char(*name_end))
            name_end++;
        add_range(out, at, tag);
        at = name_end;
        if (name_end == tag + 1 || !is_secret_name(rules, tag + 1, name_end)) {
            add_range(out, tag, name_end);
            continue;
        }
        const char *limit = tag < comment_end ? comment_end - 3 : end;
        if (limit < name_end)
            continue;
        at = after(name_end, limit, ">");
        if (at[-2] != '/') {
            AUTO_FREE char *closing = xasprintf("</%.*s", (int)(name_end - tag - 1), tag + 1);
            at = after(after(at, limit, closing), limit, ">");
        }
    }
    add_range(out, at, end);
    replace(text, out);
}

/* A login may also come without a scheme, as in "user:password@host". */
static bool has_bare_login(const char *value)
{
    size_t len = strcspn(value, "@/ ");
    return value[len] == '@' && memchr(value, ':', len);
}

bool scrub_git_setting(const struct secret_rules *rules, const struct git_setting *setting,
                       struct git_settings *out)
{
    const char *old_value = setting->value ? setting->value : "";
    AUTO_BUF key = {0};
    AUTO_BUF value = {0};
    buf_add_str(&key, setting->key);
    buf_add_str(&value, old_value);
    scrub_urls(&key);
    scrub_urls(&value);
    const char *name = strrchr(setting->key, '.');
    if (policy_list_matches(&rules->policy->git.drop, setting->key, FNM_CASEFOLD) ||
        (name && secret_names_credential(rules, name, strlen(name))) ||
        holds_credential(rules, buf_str(&key)) || holds_credential(rules, buf_str(&value)) ||
        (text_ends_with(setting->key, "url") && has_bare_login(buf_str(&value))))
        return false;
    git_settings_add(out, buf_str(&key), setting->value ? buf_str(&value) : NULL);
    return streq(buf_str(&key), setting->key) && streq(buf_str(&value), old_value);
}

void scrub_git_config(const struct secret_rules *rules, struct buf *text)
{
    AUTO_GIT_SETTINGS found = {0};
    AUTO_GIT_SETTINGS kept = {0};
    git_settings_parse(&found, buf_str(text), text->len);
    /* A comment is where a retired token stays. */
    bool same = !found.had_more;
    for (size_t i = 0; i < found.count; i++) {
        const char *key = found.items[i].key;
        bool known = secret_is_listed(rules->git, "settings", key) ||
                     policy_list_matches(&rules->policy->git.keep, key, FNM_CASEFOLD);
        same = known && scrub_git_setting(rules, &found.items[i], &kept) && same;
    }
    if (same)
        return;
    buf_truncate(text, 0);
    git_settings_print(&kept, text);
}

int scrub_settings(const struct secret_rules *rules, const char *name, const cJSON *omit,
                   struct buf *text, struct error *err)
{
    json_decode_file(text);
    if (text_ends_with(name, ".json") || text_ends_with(name, ".jsonc"))
        return scrub_json(rules, omit, text, err);
    if (text_ends_with(name, "gitconfig") || text_ends_with(name, "git/config")) {
        scrub_git_config(rules, text);
    } else if (text_ends_with(name, ".xml")) {
        scrub_xml(rules, text);
        scrub_text(rules, SECRET_SETTINGS, text);
    } else {
        scrub_lines(rules, omit, text_ends_with(name, ".yml") || text_ends_with(name, ".yaml"),
                    text);
    }
    return 0;
}
