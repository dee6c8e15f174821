#include "host/secrets/guest_scrub.h"

#include "common/base/text.h"
#include "host/egress/config/builder.h"
#include "host/policy/policy.h"
#include "host/secrets/settings.h"

#include <ctype.h>
#include <fnmatch.h>

/* No model's or program's name has so long a run of letters and digits mixed. */
enum { RANDOM_RUN = 20, KNOWN_SECRET_MIN = 8, COUNT_DIGITS_MAX = 9 };

static bool is_listed(const cJSON *list, const char *name)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, list)
        if (streq(item->valuestring, name))
            return true;
    return false;
}

static bool names_secret(const struct guest_scrub *scrub, const char *name)
{
    return policy_list_matches(scrub->names, name, FNM_CASEFOLD) || strcasestr(name, "headers") ||
           strcasestr(name, "authorization") || strcasestr(name, "cookie");
}

static bool has_random_run(const char *text)
{
    size_t letters = 0, digits = 0;
    for (const char *at = text; *at; at++) {
        letters = isalnum((unsigned char)*at) ? letters + !isdigit((unsigned char)*at) : 0;
        digits = isalnum((unsigned char)*at) ? digits + !!isdigit((unsigned char)*at) : 0;
        if (letters && digits && letters + digits >= RANDOM_RUN)
            return true;
    }
    return false;
}

/* Such as "max_tokens: 8192". */
static bool is_count_or_switch(const char *name, const char *value)
{
    value += strspn(value, " ");
    AUTO_FREE char *word = xstrndup(value, strcspn(value, " \t\r\n,}"));
    bool count = *word && !word[strspn(word, "0123456789_")] && strlen(word) <= COUNT_DIGITS_MAX;
    return streq(word, "true") || streq(word, "false") || (count && strcasestr(name, "token"));
}

/* Whether any NAME=VALUE or NAME: VALUE within a text, such as a command line or a URL, is secret.
 */
static bool assigns_secret(const struct guest_scrub *scrub, const char *text)
{
    for (const char *mark = text; (mark = strpbrk(mark, "=:")); mark++) {
        const char *end = mark;
        while (end > text && strchr(" \"'", end[-1]))
            end--;
        const char *start = end;
        while (start > text && (isalnum((unsigned char)start[-1]) || strchr("_-", start[-1])))
            start--;
        AUTO_FREE char *name = xstrndup(start, (size_t)(end - start));
        if (*name && names_secret(scrub, name) && !is_count_or_switch(name, mark + 1))
            return true;
    }
    return false;
}

static bool has_login(const char *text)
{
    for (const char *at = text; (at = strstr(at, "://")); at++)
        if (at[3 + strcspn(at + 3, "@/ \"'")] == '@')
            return true;
    return false;
}

static bool looks_secret(const struct guest_scrub *scrub, const char *text)
{
    return has_random_run(text) || has_login(text) || strstr(text, "Bearer ") ||
           strstr(text, NETWORK_PLACEHOLDER) || assigns_secret(scrub, text);
}

/* "{env:NAME}" and "${NAME}" only say where a secret is. */
static bool is_reference(const char *text)
{
    return (text_after(text, "{env:") || text_after(text, "${")) &&
           strchr(text, '}') == text + strlen(text) - 1;
}

/* "--token" makes the next argument a secret. */
static bool is_secret_flag(const struct guest_scrub *scrub, const char *text)
{
    return text && *text == '-' && !strpbrk(text, "= ") && names_secret(scrub, text);
}

static bool must_go(const struct guest_scrub *scrub, const cJSON *item, const char *before)
{
    if (item->string && is_listed(json_get(scrub->seed, "omit"), item->string))
        return true;
    bool named = item->string ? names_secret(scrub, item->string) : is_secret_flag(scrub, before);
    if (!cJSON_IsString(item))
        return named && item->child;
    return !is_reference(item->valuestring) && (named || looks_secret(scrub, item->valuestring));
}

/* Dropping a rule that denies something would loosen the guest's own permissions. */
static bool is_restriction(const cJSON *item)
{
    return (item->string && streq(item->string, "deny")) ||
           (cJSON_IsString(item) && streq(item->valuestring, "deny"));
}

static void scrub_json(const struct guest_scrub *scrub, cJSON *parent)
{
    AUTO_FREE char *before = NULL;
    for (cJSON *item = parent->child, *next; item; item = next) {
        next = item->next;
        bool denies = is_restriction(item);
        bool goes = !denies && must_go(scrub, item, before);
        free(before);
        before = cJSON_IsString(item) ? xstrdup(item->valuestring) : NULL;
        if (goes)
            cJSON_Delete(cJSON_DetachItemViaPointer(parent, item));
        else if (!denies)
            scrub_json(scrub, item);
    }
}

static int scrub_json_text(const struct guest_scrub *scrub, struct buf *content, struct error *err)
{
    AUTO_JSON *json = NULL;
    if (settings_parse_json(buf_str(content), &json, err) < 0)
        return -1;
    const cJSON *only = json_get(scrub->seed, "only");
    for (cJSON *item = json->child, *next; item && cJSON_IsArray(only); item = next) {
        next = item->next;
        if (!item->string || !is_listed(only, item->string))
            cJSON_Delete(cJSON_DetachItemViaPointer(json, item));
    }
    scrub_json(scrub, json);
    if (cJSON_IsObject(json) && cJSON_IsObject(json_get(scrub->seed, "add")))
        settings_merge(json, json_get(scrub->seed, "add"));
    AUTO_FREE char *text = cJSON_Print(json);
    if (!text)
        alloc_exhausted();
    buf_truncate(content, 0);
    buf_printf(content, "%s\n", text);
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
    for (const char *at = line; *at && (nesting->quote || *at != '#'); at++) {
        if (nesting->quote && text_after(at, nesting->quote)) {
            at += strlen(TAKE(nesting->quote)) - 1;
            continue;
        }
        if (nesting->quote) {
            at += *at == '\\' && *nesting->quote == '"' && at[1];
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

/* The index after the last line of the setting that starts at `first`. */
static size_t setting_end(const struct strv *lines, size_t first, bool yaml)
{
    struct nesting nesting = {0};
    size_t end = first;
    do
        follow_line(&nesting, lines->items[end++]);
    while (end < lines->len && (nesting.brackets > 0 || nesting.quote));
    /* In YAML, all that hangs below a top-level name or item belongs to it. */
    const char *below = *lines->items[first] == '-' ? " \t#" : " \t#-";
    for (size_t i = end; yaml && i < lines->len && strchr(below, *lines->items[i]); i++)
        end = strchr("#", *lines->items[i]) ? end : i + 1;
    return end;
}

static bool has_secret_flag(const struct guest_scrub *scrub, const char *text)
{
    AUTO_STRV pieces = {0};
    strv_split(&pieces, text, strlen(text), '"');
    for (size_t i = 0; i < pieces.len; i++)
        if (is_secret_flag(scrub, pieces.items[i]))
            return true;
    return false;
}

static bool setting_must_go(const struct guest_scrub *scrub, const char *text)
{
    AUTO_FREE char *value = NULL;
    AUTO_FREE char *name = settings_split_line(text, &value);
    if (name && is_listed(json_get(scrub->seed, "omit"), name))
        return true;
    return looks_secret(scrub, text) || has_secret_flag(scrub, text);
}

static void scrub_lines(const struct guest_scrub *scrub, struct buf *content, bool yaml)
{
    AUTO_STRV lines = {0};
    for (const char *at = buf_str(content); *at; at += *at == '\n') {
        size_t len = strcspn(at, "\n");
        strv_add_owned(&lines, xstrndup(at, len - (len && at[len - 1] == '\r')));
        at += len;
    }
    buf_truncate(content, 0);
    bool secret_table = false;
    for (size_t first = 0, end; first < lines.len; first = end) {
        const char *start = lines.items[first] + strspn(lines.items[first], " \t");
        end = !*start || *start == '#' ? first + 1 : setting_end(&lines, first, yaml);
        struct strv part = {lines.items + first, end - first};
        AUTO_FREE char *text = strv_join(&part, "\n");
        if (!yaml && *start == '[') {
            const char *dot = strrchr(start, '.');
            AUTO_FREE char *table =
                xstrndup(dot ? dot + 1 : start + 1, strcspn(dot ? dot + 1 : start + 1, "]"));
            secret_table = names_secret(scrub, table) || looks_secret(scrub, text);
        }
        if (!secret_table && !setting_must_go(scrub, text))
            buf_printf(content, "%s\n", text);
    }
}

static void replace_known(const struct strv *secrets, struct buf *content)
{
    for (size_t i = 0; i < secrets->len; i++) {
        const char *secret = secrets->items[i], *at = buf_str(content), *end = at + content->len;
        if (strlen(secret) < KNOWN_SECRET_MIN)
            continue;
        struct buf out = {0};
        for (const char *found; (found = memmem(at, (size_t)(end - at), secret, strlen(secret)));
             at = found + strlen(secret)) {
            buf_add(&out, at, (size_t)(found - at));
            buf_add_str(&out, NETWORK_PLACEHOLDER);
        }
        buf_add(&out, at, (size_t)(end - at));
        buf_free(content);
        *content = out;
    }
}

int guest_scrub(const struct guest_scrub *scrub, const char *name, struct buf *content,
                struct error *err)
{
    bool json = text_ends_with(name, ".json") || text_ends_with(name, ".jsonc");
    bool yaml = text_ends_with(name, ".yml") || text_ends_with(name, ".yaml");
    bool lines = yaml || text_ends_with(name, ".toml");
    if (json || lines)
        json_decode_file(content);
    replace_known(scrub->secrets, content);
    if (lines)
        scrub_lines(scrub, content, yaml);
    return json ? scrub_json_text(scrub, content, err) : 0;
}
