#include "host/egress/mirrors/mirror.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/egress/config/sources.h"
#include "host/secrets/scrub.h"
#include "host/secrets/settings.h"

#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#define NPMRC NETWORK_FILES "/npmrc"

static void put(cJSON *settings, const char *name, const char *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(settings, name);
    json_add_string(settings, name, value);
}

/* ${NAME}, and ${NAME?}. */
static char *with_variables(const char *text)
{
    struct buf out = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        AUTO_FREE char *name = xstrndup(start + 2, strcspn(start + 2, "?}"));
        buf_printf(&out, "%.*s%s", (int)(start - text), text, text_env(name) ? text_env(name) : "");
    }
    buf_add_str(&out, text);
    return buf_take(&out);
}

/* Whether a line may stand in the jail as it is. */
static bool is_harmless(const struct secret_rules *rules, const char *line, const char *name,
                        const char *value)
{
    return !strchr("/_@", *name) && !strstr(name, "proxy") && !streq(name, "registry") &&
           !strchr(value, '@') && !strstr(value, "${") && !strstr(name, "cert") &&
           !streq(name, "cafile") && !scrub_looks_secret(rules, line);
}

static void read_file(const struct secret_rules *rules, const char *path, cJSON *settings,
                      struct buf *harmless)
{
    AUTO_BUF content = {0};
    AUTO_STRV lines = {0};
    if (!path || fs_read_file(AT_FDCWD, path, NETWORK_SETTINGS_MAX, &content, NULL) < 0)
        return;
    json_decode_file(&content);
    strv_split(&lines, buf_str(&content), content.len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_FREE char *raw = NULL;
        AUTO_FREE char *name = settings_split_line(lines.items[i], &raw);
        if (!name)
            continue;
        AUTO_FREE char *value = with_variables(raw);
        put(settings, name, value);
        if (is_harmless(rules, lines.items[i], name, raw))
            buf_printf(harmless, "%s\n", lines.items[i]);
    }
}

static void read_environment(cJSON *settings)
{
    static const char prefix[] = "npm_config_";
    for (char **variable = environ; *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (!equals || !equals[1] || strncasecmp(*variable, prefix, strlen(prefix)) != 0)
            continue;
        const char *start = *variable + strlen(prefix);
        AUTO_FREE char *name = xstrndup(start, (size_t)(equals - start));
        put(settings, strcasecmp(name, "registry") == 0 ? "registry" : name, equals + 1);
    }
}

static const char *member(const cJSON *settings, const char *place, const char *name)
{
    AUTO_FREE char *key = xasprintf("%s:%s", place, name);
    const char *value = json_get_string(settings, key);
    return value && *value ? value : NULL;
}

static char *authorization_at(const cJSON *settings, const char *place)
{
    const char *user = member(settings, place, "username");
    const char *encoded = member(settings, place, "_password");
    if (member(settings, place, "_authToken"))
        return xasprintf("Bearer %s", member(settings, place, "_authToken"));
    if (member(settings, place, "_auth"))
        return xasprintf("Basic %s", member(settings, place, "_auth"));
    if (!user || !encoded)
        return NULL;
    AUTO_FREE char *password = url_decode_login(encoded);
    AUTO_FREE char *login = xasprintf("%s:%s", user, password);
    AUTO_FREE char *basic = url_encode_login(login);
    return xasprintf("Basic %s", basic);
}

/* A login is filed under //HOST/PATH, and the longest path that has one counts. */
static char *find_authorization(const cJSON *settings, const struct url *url)
{
    AUTO_FREE char *authority = url_authority(url);
    AUTO_FREE char *place = xasprintf("//%s%s/", authority, url->path);
    for (size_t len = strlen(place); len >= strlen("//") + strlen(authority); len--) {
        bool boundary = !place[len] || place[len] == '/' || place[len - 1] == '/';
        AUTO_FREE char *start = xstrndup(place, len);
        char *found = boundary ? authorization_at(settings, start) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static void allow_registry(struct network_builder *builder, const cJSON *settings, const char *name,
                           struct buf *npmrc)
{
    const char *location = json_get_string(settings, name);
    AUTO_URL url = {0};
    if (!location || !url_parse(location, &url))
        return;
    AUTO_FREE char *authorization = find_authorization(settings, &url);
    /* For its main registry npm can redirect the links itself, which keeps the relay's address out
     * of lock files. Yarn cannot. */
    bool scoped = *name == '@', relayed = false;
    bool rewrite = scoped || strv_contains(&builder->policy->allow, "@yarn");
    AUTO_FREE char *inside = mirror_add(
        builder, &(struct mirror){location, authorization, .rewrite = rewrite}, &relayed);
    buf_printf(npmrc, "%s=%s\n", name, inside);
    if (!relayed)
        return;
    /* A variable outranks the project's own .npmrc, which often names the same registry. */
    AUTO_FREE char *variable = xasprintf("npm_config_%s", name);
    network_builder_env(builder, variable, inside);
    if (!scoped)
        buf_printf(npmrc, "replace-registry-host=%s\n", url.host);
}

/* `settings` gets those of npm, with their logins. */
static int allow_npm(struct network_builder *builder, cJSON *settings, struct error *err)
{
    static const char *const argv[] = {"npm", "config", "list", "--json", NULL};
    static const char *const env[] = {"npm_config_update_notifier=false", "npm_config_logs_max=0",
                                      NULL};
    AUTO_JSON *reported = NULL;
    AUTO_SECRET_RULES rules = {0};
    if (secret_rules_load(builder->policy, &rules, err) < 0 ||
        mirror_ask_json(builder, argv, env, &reported, err) < 0)
        return -1;

    /* npm leaves logins out of its report, and with them any URL that holds one. */
    AUTO_BUF npmrc = {0};
    read_file(&rules, json_get_string(reported, "globalconfig"), settings, &npmrc);
    read_file(&rules, json_get_string(reported, "userconfig"), settings, &npmrc);
    read_environment(settings);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, reported)
        if (item->string && cJSON_IsString(item) && !strstr(item->valuestring, "***"))
            put(settings, item->string, item->valuestring);

    if (!json_get(settings, "registry"))
        return error_set(err, "npm does not say which registry it uses");
    cJSON_ArrayForEach(item, settings)
        if (streq(item->string, "registry") ||
            (*item->string == '@' && text_ends_with(item->string, ":registry")))
            allow_registry(builder, settings, item->string, &npmrc);
    network_builder_file(builder, NPMRC, buf_str(&npmrc), 0444);
    network_builder_env(builder, "npm_config_userconfig", NPMRC);
    network_trust_file(builder, "npm_config_cafile", json_get_string(reported, "cafile"));
    return 0;
}

int mirror_allow_npm(struct network_builder *builder, struct error *err)
{
    AUTO_JSON *settings = cJSON_CreateObject();
    return allow_npm(builder, settings, err);
}

/* Yarn 1 and its successors name the setting differently, and a project may pin either. Their lock
 * files also hold URLs of npm's registry. */
int mirror_allow_yarn(struct network_builder *builder, struct error *err)
{
    static const char *const names[] = {"npmRegistryServer", "registry"};
    static const char *const env[] = {"COREPACK_ENABLE_NETWORK=0", NULL};
    AUTO_JSON *settings = cJSON_CreateObject();
    if (allow_npm(builder, settings, err) < 0)
        return -1;
    AUTO_FREE char *location = source_value(builder->plan, "~/.yarnrc.yml#npmRegistryServer");
    for (size_t i = 0; i < ARRAY_LEN(names) && !(location && text_after(location, "http")); i++) {
        AUTO_BUF answer = {0};
        const char *argv[] = {"yarn", "config", "get", names[i], NULL};
        if (mirror_ask(builder, argv, env, &answer, NULL, err) < 0)
            return -1;
        free(location);
        location = xstrndup(buf_str(&answer), strcspn(buf_str(&answer), "\r\n"));
    }
    AUTO_URL url = {0};
    if (!url_parse(location, &url))
        return error_set(err, "yarn does not say which registry it uses");
    AUTO_FREE char *token = source_value(builder->plan, "~/.yarnrc.yml#npmAuthToken");
    AUTO_FREE char *filled = token ? with_variables(token) : NULL;
    AUTO_FREE char *authorization =
        filled ? xasprintf("Bearer %s", filled) : find_authorization(settings, &url);
    bool relayed = false;
    AUTO_FREE char *inside =
        mirror_add(builder, &(struct mirror){location, authorization, .rewrite = true}, &relayed);
    network_builder_env(builder, "YARN_REGISTRY", inside);
    network_builder_env(builder, "YARN_NPM_REGISTRY_SERVER", inside);
    network_builder_env(builder, "YARN_UNSAFE_HTTP_WHITELIST", relayed ? "127.0.0.1" : NULL);
    return 0;
}
