#include "host/egress/config/builder.h"

#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/egress/config/credential.h"
#include "host/egress/config/sources.h"
#include "host/secrets/settings.h"

#include <fnmatch.h>

enum { HEADER_SECRET_MIN = 16 };

/* SDKs differ on whether a base URL includes the version, so "{url}/v1" adds it only if need be. */
static char *fill_url(const char *text, const char *url)
{
    const char *last = strrchr(url, '/');
    AUTO_FREE char *doubled = xasprintf("{url}%s", last);
    AUTO_FREE char *single = source_fill(text, doubled, "{url}");
    return source_fill(single, "{url}", url);
}

/* An object is joined with what other relays, or the user, put into the same variable. */
static void set_variable(struct jail_plan *plan, const cJSON *item, const char *url)
{
    AUTO_BUF text = {0};
    AUTO_JSON *joined = NULL;
    if (cJSON_IsObject(item)) {
        const char *old = jail_plan_get_env(plan, item->string);
        if (!old || settings_parse_json(old, &joined, NULL) < 0 || !cJSON_IsObject(joined)) {
            json_free(&joined);
            joined = cJSON_CreateObject();
        }
        settings_merge(joined, item);
        json_print(&text, joined);
    }
    AUTO_FREE char *value = fill_url(joined ? buf_str(&text) : item->valuestring, url);
    jail_plan_set_env(plan, item->string, value);
}

static void tell_jail(struct network_builder *builder, const cJSON *relay, const cJSON *key,
                      const char *url)
{
    const cJSON *item = NULL, *source = NULL;
    cJSON_ArrayForEach(item, json_get(relay, "keys"))
        cJSON_ArrayForEach(source, json_get(item, "from"))
            if (*source->valuestring == '$')
                jail_plan_set_env(builder->plan, source->valuestring + 1, NULL);
    if (json_get_string(key, "variable"))
        jail_plan_set_env(builder->plan, json_get_string(key, "variable"), SECRET_PLACEHOLDER);
    cJSON_ArrayForEach(item, json_get(relay, "env"))
        set_variable(builder->plan, item, url);
    cJSON_ArrayForEach(item, json_get(relay, "arguments"))
        strv_add_owned(&builder->arguments, fill_url(item->valuestring, url));
}

static int parse_server(const char *source, char *text, struct url *url, struct error *err)
{
    while (text_ends_with(text, "/"))
        text[strlen(text) - 1] = 0;
    if (url_parse(text, url) && url_is_http(url) && !url->login && !strchr(url->path, '?'))
        return 0;
    error_usage(err, "%s is not a base URL", source);
    return error_hint(err, "write http[s]://HOST[:PORT][/PATH], with no login and no query");
}

static bool is_header_text(const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at < ' ' || *at > '~')
            return false;
    return true;
}

/* Returns the first of the rules that a setting of the user's meets, and that setting's name. A
 * setting that names the relay's own server meets none. */
static const cJSON *find_rule(const struct network_builder *builder, const cJSON *rules,
                              const char *server, char **name)
{
    const cJSON *rule = NULL, *source = NULL, *glob = NULL;
    cJSON_ArrayForEach(rule, rules)
        cJSON_ArrayForEach(source, json_get(rule, "from")) {
            AUTO_STRV found = {0};
            source_list(builder->plan, source->valuestring, &found);
            for (size_t i = 0; i < found.len; i++) {
                const char *entry = found.items[i], *value = strchr(entry, '=') + 1;
                bool harmless = server && streq(value, server);
                cJSON_ArrayForEach(glob, json_get(rule, "unless"))
                    harmless = harmless || fnmatch(glob->valuestring, entry, FNM_CASEFOLD) == 0;
                if (harmless)
                    continue;
                const char *mark = strrchr(source->valuestring, '#') ?: source->valuestring;
                AUTO_FREE char *exact =
                    xasprintf("%.*s%.*s", (int)(mark + 1 - source->valuestring),
                              source->valuestring, (int)(value - 1 - entry), entry);
                *name = credential_describe(exact);
                return rule;
            }
        }
    return NULL;
}

/* The value of a "header" that is only "{key}" may hold several, one a line. */
static int add_headers(struct network_builder *builder, const cJSON *list, cJSON *order,
                       struct error *err)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, list) {
        AUTO_FREE char *value = NULL;
        const char *source = credential_first_source(builder, json_get(item, "from"), &value);
        AUTO_FREE char *text =
            source ? source_fill(json_get_string(item, "header"), "{key}", value) : xstrdup("");
        AUTO_STRV each = {0};
        strv_split(&each, text, strlen(text), '\n');
        for (size_t i = 0; i < each.len; i++) {
            char *line = each.items[i];
            line[strcspn(line, "\r")] = '\0';
            size_t name = strcspn(line, ": ");
            if (*line && (!is_header_text(line) || !name || line[name] != ':'))
                return error_usage(err, "%s does not give headers as NAME: VALUE", source);
            if (!*line)
                continue;
            json_add_string(cJSON_GetObjectItem(order, "headers"), NULL, line);
            /* Replies lose these, so a word such as "production" must not be among them. */
            const char *last = line + name + 1;
            last = strrchr(last, ' ') ? strrchr(last, ' ') + 1 : last;
            if (strlen(last) >= HEADER_SECRET_MIN)
                json_add_string(cJSON_GetObjectItem(order, "header_secrets"), NULL, last);
        }
    }
    return 0;
}

static void add_secret(cJSON *order, const char *pattern, const char *secret)
{
    AUTO_FREE char *header = source_fill(pattern, "{key}", secret);
    json_add_string(order, "header", header);
    json_add_string(order, "secret", secret);
}

cJSON *network_renew_login(const struct jail_plan *plan, cJSON *login)
{
    AUTO_FREE char *secret = source_value(plan, json_get_string(login, "source"));
    if (!secret || !is_header_text(secret) || streq(secret, json_get_string(login, "secret")))
        return NULL;
    cJSON_DeleteItemFromObjectCaseSensitive(login, "secret");
    json_add_string(login, "secret", secret);
    cJSON *message = cJSON_CreateObject();
    json_add_int(message, "relay", json_get_int(login, "relay", 0));
    add_secret(message, json_get_string(login, "header"), secret);
    return message;
}

static void announce(struct network_builder *builder, const struct credential *credential,
                     const struct url *url, const cJSON *order)
{
    bool is_login = json_get_bool(credential->key, "login", false);
    AUTO_FREE char *origin = url_origin(url);
    AUTO_FREE char *name = credential->key ? credential_describe(credential->source) : NULL;
    if (name && !builder->only_shown)
        remark("%s gets your %s (%s)", origin, is_login ? "login" : "API key", name);
    if (!is_login)
        return;
    cJSON *login = json_add(builder->logins, NULL, cJSON_CreateObject());
    json_add_int(login, "relay", json_get_int(order, "port", 0));
    json_add_string(login, "source", credential->source);
    json_add_string(login, "header", json_get_string(credential->key, "header"));
    json_add_string(login, "secret", credential->secret);
}

static int order_relay(struct network_builder *builder, const cJSON *relay,
                       const struct credential *credential, const struct url *url,
                       struct error *err)
{
    if (credential->key && !is_header_text(credential->secret))
        return error_usage(err, "%s holds a character that no key has", credential->source);
    AUTO_JSON *order = cJSON_CreateObject();
    json_add(order, "headers", cJSON_CreateArray());
    json_add(order, "header_secrets", cJSON_CreateArray());
    if (add_headers(builder, json_get(credential->key, "headers") ?: json_get(relay, "headers"),
                    order, err) < 0)
        return -1;
    if (credential->key)
        add_secret(order, json_get_string(credential->key, "header"), credential->secret);
    const char *passed[] = {"routes", "requests"};
    for (size_t i = 0; i < ARRAY_LEN(passed); i++)
        if (cJSON_GetArraySize(json_get(relay, passed[i])))
            json_add(order, passed[i], cJSON_Duplicate(json_get(relay, passed[i]), true));
    const cJSON *placed = order;
    AUTO_FREE char *inside = network_builder_relay(builder, url, TAKE(order));
    tell_jail(builder, relay, credential->key ?: json_get(relay, "keys")->child, inside);
    announce(builder, credential, url, placed);
    return 0;
}

/* Returns 1 if the user has what the relay needs or wants none, and else 0. */
static int add_relay(struct network_builder *builder, const cJSON *relay, struct error *err)
{
    AUTO_FREE char *server = NULL;
    AUTO_FREE char *setting = NULL;
    const char *source = credential_first_source(builder, json_get(relay, "url"), &server);
    const cJSON *rule = find_rule(builder, json_get(relay, "stop"), server, &setting);
    if (rule) {
        error_usage(err, "%s is set, so the agent would use another server outside the jail",
                    setting);
        return error_hint(err, "%s", json_get_string(rule, "hint"));
    }
    if ((rule = find_rule(builder, json_get(relay, "skip"), server, &setting))) {
        remark("%s is not relayed, since %s is set\nhint: %s", relay->string, setting,
               json_get_string(rule, "hint"));
        return 1;
    }
    AUTO_CREDENTIAL credential = {0};
    if (credential_choose(builder, relay, &credential, err) < 0)
        return -1;
    if (json_get(credential.key, "url")) {
        free(TAKE(server));
        source = credential_first_source(builder, json_get(credential.key, "url"), &server);
    }
    /* A server of the user's own may need no key, though the guest insists on having one. */
    if (!server || (!credential.key && json_get(relay, "keys")->child && streq(server, source)))
        return 0;
    AUTO_URL url = {0};
    if (parse_server(source, server, &url, err) < 0)
        return -1;
    return order_relay(builder, relay, &credential, &url, err) < 0 ? -1 : 1;
}

int network_add_relays(struct network_builder *builder, struct error *err)
{
    if (streq(json_get_string(builder->policy->guest, "credential") ?: "", "none"))
        return 0;
    AUTO_STRV wanted = {0};
    int served = 0;
    const cJSON *relay = NULL, *key = NULL;
    cJSON_ArrayForEach(relay, builder->policy->relay) {
        int result = add_relay(builder, relay, err);
        if (result < 0 && !builder->only_shown)
            return error_wrap(err, "relay %s", relay->string);
        if (result < 0) {
            remark("relay %s: %s", relay->string, err->message);
            error_clear(err);
        }
        served += result != 0;
        cJSON_ArrayForEach(key, json_get(relay, "keys"))
            if (json_get_string(key, "variable"))
                strv_add_unique(&wanted, json_get_string(key, "variable"));
    }
    AUTO_FREE char *names = strv_join(&wanted, ", ");
    if (!served && wanted.len)
        remark("found no key to relay; set one of %s", names);
    return 0;
}
