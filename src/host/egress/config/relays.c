#include "host/egress/config/builder.h"

#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/secrets/settings.h"

/* The first of the sources that has a value, which is put in `value`; or NULL. */
static const char *first_source(const cJSON *sources, char **value)
{
    for (const cJSON *source = sources->child; source; source = source->next)
        if ((*value = settings_look_up(source->valuestring)))
            return source->valuestring;
    return NULL;
}

/* SDKs differ on whether a base URL includes the version, so "{url}/v1" adds it only if need be. */
static char *fill_url(const char *text, const char *url)
{
    const char *last = strrchr(url, '/');
    AUTO_FREE char *doubled = xasprintf("{url}%s", last);
    AUTO_FREE char *single = settings_replace(text, doubled, "{url}");
    return settings_replace(single, "{url}", url);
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
    if (key)
        jail_plan_set_env(builder->plan, json_get_string(key, "variable"), NETWORK_PLACEHOLDER);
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

/* Returns 1 if it ordered the relay, and 0 if the user has no use for it. */
static int add_relay(struct network_builder *builder, const cJSON *relay, struct error *err)
{
    AUTO_FREE char *server = NULL;
    AUTO_FREE char *secret = NULL;
    const char *server_source = first_source(json_get(relay, "url"), &server);
    const char *secret_source = NULL;
    const cJSON *keys = json_get(relay, "keys"), *key = keys->child;
    while (key && !(secret_source = first_source(json_get(key, "from"), &secret)))
        key = key->next;
    /* A server of the user's own may need no key, though the guest insists on having one. */
    if (!server || (!secret && keys->child && streq(server, server_source)))
        return 0;

    AUTO_URL url = {0};
    if (parse_server(server_source, server, &url, err) < 0)
        return -1;
    if (secret && !is_header_text(secret))
        return error_usage(err, "%s holds a character that no key has", secret_source);
    cJSON *order = cJSON_CreateObject();
    if (secret) {
        AUTO_FREE char *header = settings_replace(json_get_string(key, "header"), "{key}", secret);
        json_add_string(order, "header", header);
        json_add_string(order, "secret", secret);
    }
    AUTO_FREE char *inside = network_builder_relay(builder, &url, order);
    tell_jail(builder, relay, key ? key : keys->child, inside);
    return 1;
}

int network_add_relays(struct network_builder *builder, struct error *err)
{
    AUTO_STRV wanted = {0};
    int added = 0;
    const cJSON *relay = NULL, *key = NULL;
    cJSON_ArrayForEach(relay, builder->policy->relay) {
        int result = add_relay(builder, relay, err);
        if (result < 0)
            return error_wrap(err, "relay %s", relay->string);
        added += result;
        cJSON_ArrayForEach(key, json_get(relay, "keys"))
            strv_add_unique(&wanted, json_get_string(key, "variable"));
    }
    AUTO_FREE char *names = strv_join(&wanted, ", ");
    if (!added && wanted.len)
        remark("found no key to relay; set one of %s", names);
    return 0;
}
