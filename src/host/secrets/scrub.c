#include "host/secrets/scrub.h"

#include "common/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

static const char *find(const char *at, const char *end, const char *what)
{
    return memmem(at, (size_t)(end - at), what, strlen(what));
}

static void add_range(struct buf *out, const char *from, const char *to)
{
    buf_add(out, from, (size_t)(to - from));
}

void scrub_urls(const char *text, size_t len, struct buf *out)
{
    const char *end = text + len;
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
}

static bool is_name_char(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static bool is_secret_name(const struct policy *policy, const char *from, const char *to)
{
    AUTO_FREE char *name = xstrndup(from, (size_t)(to - from));
    return policy_list_matches(&policy->host.secret_names, name, FNM_CASEFOLD);
}

/* Whether a secret's name stands anywhere before "=" or ": ", as in INI, TOML, YAML and properties.
 */
static bool sets_secret(const struct policy *policy, const char *line, const char *end)
{
    for (const char *at = line; at < end; at++) {
        if (*at != '=' && !(*at == ':' && at + 1 < end && isspace((unsigned char)at[1])))
            continue;
        const char *to = at;
        while (to > line && to[-1] && strchr(" \t\"'", to[-1]))
            to--;
        const char *from = to;
        while (from > line && is_name_char(from[-1]))
            from--;
        if (from < to && is_secret_name(policy, from, to))
            return true;
    }
    return false;
}

static const char *after(const char *at, const char *end, const char *what)
{
    const char *found = find(at, end, what);
    return found ? found + strlen(what) : end;
}

/* A value goes on past its line after a backslash, and within TOML's triple quotes and arrays. */
static const char *end_of_setting(const char *at, const char *end)
{
    for (const char *start = at; at < end;) {
        if (end - at >= 3 && (memcmp(at, "\"\"\"", 3) == 0 || memcmp(at, "'''", 3) == 0))
            at = after(at + 3, end, *at == '"' ? "\"\"\"" : "'''");
        else if (*at == '[' && at > start && at[-1] == ' ')
            at = after(at, end, "]");
        else if (*at == '\\' && end - at >= 2)
            at += at[1] == '\r' && end - at >= 3 ? 3 : 2;
        else if (*at++ == '\n')
            break;
    }
    return at;
}

static void scrub_lines(const struct policy *policy, const char *at, const char *end,
                        struct buf *out)
{
    while (at < end) {
        const char *stop = after(at, end, "\n");
        if (sets_secret(policy, at, stop))
            stop = end_of_setting(at, end);
        else
            add_range(out, at, stop);
        at = stop;
    }
}

/* Drops each element with a secret's name. That goes for one in a comment too, but never takes the
 * comment's end with it. */
static void scrub_xml(const struct policy *policy, const char *at, const char *end, struct buf *out)
{
    const char *comment_end = at;
    for (const char *tag; (tag = find(at, end, "<"));) {
        if (tag >= comment_end && end - tag >= 4 && memcmp(tag, "<!--", 4) == 0)
            comment_end = after(tag + 4, end, "-->");
        const char *name_end = tag + 1;
        while (name_end < end && is_name_char(*name_end))
            name_end++;
        add_range(out, at, tag);
        at = name_end;
        if (name_end == tag + 1 || !is_secret_name(policy, tag + 1, name_end)) {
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
}

bool scrub_git_setting(const struct policy *policy, const struct git_setting *setting,
                       struct git_settings *out)
{
    if (policy_list_matches(&policy->git.drop, setting->key, FNM_CASEFOLD))
        return false;
    const char *old_value = setting->value ? setting->value : "";
    AUTO_BUF key = {0};
    AUTO_BUF value = {0};
    scrub_urls(setting->key, strlen(setting->key), &key);
    scrub_urls(old_value, strlen(old_value), &value);
    git_settings_add(out, key.data, setting->value ? buf_str(&value) : NULL);
    return streq(key.data, setting->key) && streq(buf_str(&value), old_value);
}

void scrub_git_config(const struct policy *policy, const struct buf *text, struct buf *out)
{
    AUTO_GIT_SETTINGS found = {0};
    AUTO_GIT_SETTINGS kept = {0};
    git_settings_parse(&found, buf_str(text), text->len);
    /* A comment is where a retired token stays. */
    bool same = !found.had_more;
    for (size_t i = 0; i < found.count; i++)
        same = scrub_git_setting(policy, &found.items[i], &kept) && same;
    if (same)
        buf_add(out, buf_str(text), text->len);
    else
        git_settings_print(&kept, out);
}

void scrub_file(const struct policy *policy, const char *name, const struct buf *text,
                struct buf *out)
{
    if (text_ends_with(name, "gitconfig") || text_ends_with(name, "git/config")) {
        scrub_git_config(policy, text, out);
        return;
    }
    AUTO_BUF plain = {0};
    scrub_urls(buf_str(text), text->len, &plain);
    const char *start = buf_str(&plain);
    if (text_ends_with(name, ".xml"))
        scrub_xml(policy, start, start + plain.len, out);
    else
        scrub_lines(policy, start, start + plain.len, out);
}
