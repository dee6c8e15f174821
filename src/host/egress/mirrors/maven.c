/* Java reads neither the proxy's variables nor the user's certificates, so every repository is
 * reached through a relay, which the jail's copy of settings.xml names. */
#include "host/egress/mirrors/mirror.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/egress/config/sources.h"
#include "host/secrets/scrub.h"

#include <errno.h>

#define SETTINGS "~/.m2/settings.xml"
#define CENTRAL "https://repo.maven.apache.org/maven2"

/* Where an element's content lies. */
struct element {
    const char *start, *end;
};

/* Finds the next such element between `from` and `end`. */
static bool find(const char *from, const char *end, const char *name, struct element *out)
{
    AUTO_FREE char *open = xasprintf("<%s>", name);
    AUTO_FREE char *close = xasprintf("</%s>", name);
    const char *start = memmem(from, (size_t)(end - from), open, strlen(open));
    const char *stop = start ? memmem(start, (size_t)(end - start), close, strlen(close)) : NULL;
    if (stop)
        *out = (struct element){start + strlen(open), stop};
    return stop;
}

/* The text of a child, with entities and ${env.NAME} filled in; "" if there is none. */
static char *child_text(struct element parent, const char *name)
{
    static const char *const entities[][2] = {
        {"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}, {"&amp;", "&"}};
    struct element child = {"", NULL};
    struct buf out = {0};
    if (!find(parent.start, parent.end, name, &child))
        return xstrdup("");
    while (child.end > child.start && strchr(" \t\r\n", child.end[-1]))
        child.end--;
    for (const char *at = child.start + strspn(child.start, " \t\r\n"); at < child.end;) {
        size_t i = 0;
        while (i < ARRAY_LEN(entities) && !text_after(at, entities[i][0]))
            i++;
        const char *variable = text_after(at, "${env.");
        const char *brace = variable ? memchr(at, '}', (size_t)(child.end - at)) : NULL;
        AUTO_FREE char *key = brace ? xstrndup(variable, (size_t)(brace - variable)) : NULL;
        if (key || i < ARRAY_LEN(entities))
            buf_add_str(&out, key ? text_env(key) ?: "" : entities[i][1]);
        else
            buf_add_char(&out, *at);
        at = key ? brace + 1 : at + (i < ARRAY_LEN(entities) ? strlen(entities[i][0]) : 1);
    }
    return buf_take(&out);
}

static void replace(struct buf *text, const char *start, const char *end, const char *with)
{
    struct buf changed = {0};
    buf_printf(&changed, "%.*s%s%s", (int)(start - text->data), text->data, with, end);
    buf_free(text);
    *text = changed;
}

static void remove_all(struct buf *text, const char *open, const char *close)
{
    for (const char *start, *end;
         (start = strstr(text->data, open)) && (end = strstr(start, close));)
        replace(text, start, end + strlen(close), "");
}

static char *find_authorization(const struct buf *text, const char *id)
{
    for (struct element server = {.end = text->data};
         find(server.end, text->data + text->len, "server", &server);) {
        AUTO_FREE char *its = child_text(server, "id");
        AUTO_FREE char *user = child_text(server, "username");
        AUTO_FREE char *password = child_text(server, "password");
        if (!streq(its, id) || !*user)
            continue;
        AUTO_FREE char *login = xasprintf("%s:%s", user, password);
        AUTO_FREE char *encoded = url_encode_login(login);
        return xasprintf("Basic %s", encoded);
    }
    return NULL;
}

static bool covers_central(struct element entry)
{
    AUTO_FREE char *id = child_text(entry, "id");
    AUTO_FREE char *list = child_text(entry, "mirrorOf");
    AUTO_STRV names = {0};
    strv_split(&names, list, strlen(list), ',');
    return *list ? !strv_contains(&names, "!central") &&
                       (strv_contains(&names, "*") || strv_contains(&names, "external:*") ||
                        strv_contains(&names, "central"))
                 : streq(id, "central");
}

/* Returns whether one of them stands for Maven Central. */
static bool relay_each(struct network_builder *builder, struct buf *text, const char *name)
{
    bool has_central = false;
    struct element entry, url;
    for (size_t at = 0; find(text->data + at, text->data + text->len, name, &entry);) {
        AUTO_FREE char *id = child_text(entry, "id");
        AUTO_FREE char *blocked = child_text(entry, "blocked");
        AUTO_FREE char *location = child_text(entry, "url");
        at = (size_t)(entry.start - text->data);
        has_central |= covers_central(entry);
        if (streq(blocked, "true") || !find(entry.start, entry.end, "url", &url))
            continue;
        AUTO_FREE char *authorization = find_authorization(text, id);
        AUTO_FREE char *inside =
            mirror_add(builder, &(struct mirror){location, authorization, .redirects = true}, NULL);
        AUTO_FREE char *escaped = source_fill(inside, "&", "&amp;");
        replace(text, url.start, url.end, escaped);
    }
    return has_central;
}

/* Under Central's own id, so that Maven takes what either has downloaded for the other's. */
static void add_central(struct network_builder *builder, struct buf *text)
{
    AUTO_FREE char *inside =
        mirror_add(builder, &(struct mirror){CENTRAL, .redirects = true}, NULL);
    remove_all(text, "<mirrors/", ">");
    const char *list_end = strstr(text->data, "</mirrors>");
    const char *place = list_end ?: strstr(text->data, "</settings>");
    AUTO_FREE char *entry =
        xasprintf("%s<mirror><id>central</id><mirrorOf>central</mirrorOf><url>%s</url></mirror>%s",
                  list_end ? "" : "<mirrors>", inside, list_end ? "" : "</mirrors>");
    replace(text, place, place, entry);
}

int mirror_allow_maven(struct network_builder *builder, struct error *err)
{
    AUTO_FREE char *own = source_path(NULL, SETTINGS);
    AUTO_FREE char *inside = source_path(builder->plan, SETTINGS);
    AUTO_SECRET_RULES rules = {0};
    AUTO_BUF text = {0};
    if (own && fs_read_regular(own, &text, NULL) < 0 && errno != ENOENT)
        return error_sys(err, "cannot read %s", own);
    json_decode_file(&text);
    buf_add_char(&text, '\n');
    remove_all(&text, "<?xml", "?>");
    remove_all(&text, "<!--", "-->");
    /* The jail could not reach them; cordon-net takes the user's proxy from the environment. */
    remove_all(&text, "<proxies>", "</proxies>");
    if (!strstr(text.data, "</settings>"))
        replace(&text, text.data, text.data + text.len, "<settings></settings>\n");
    bool has_central = relay_each(builder, &text, "mirror");
    has_central |= relay_each(builder, &text, "repository");
    relay_each(builder, &text, "pluginRepository");
    if (!has_central)
        add_central(builder, &text);
    remove_all(&text, "<servers>", "</servers>");
    if (secret_rules_load(builder->policy, &rules, err) < 0 ||
        scrub_settings(&rules, SETTINGS, NULL, &text, err) < 0)
        return -1;
    AUTO_FREE char *real = fs_resolve(inside);
    network_builder_file(builder, real, text.data, 0644);
    return 0;
}
