#include "host/egress/config/credential.h"

#include "common/base/clock.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/egress/config/sources.h"

void credential_free(struct credential *credential)
{
    free(credential->secret);
    *credential = (struct credential){0};
}

const char *credential_first_source(const struct network_builder *builder, const cJSON *sources,
                                    char **value)
{
    const cJSON *source = NULL;
    cJSON_ArrayForEach(source, sources)
        if ((*value = source_value(builder->plan, source->valuestring)))
            return source->valuestring;
    return NULL;
}

char *credential_describe(const char *source)
{
    const char *mark = strrchr(source, '#');
    if (!mark)
        return xstrdup(source);
    AUTO_FREE char *pattern = xstrndup(source, (size_t)(mark - source));
    AUTO_FREE char *path = source_path(NULL, pattern);
    return xasprintf("%s in %s", mark + 1, path ? path : pattern);
}

/* Returns whether the relay knows of a credential of this kind that it could carry. */
static bool find(const struct network_builder *builder, const cJSON *relay, bool login,
                 struct credential *out)
{
    bool known = false;
    const cJSON *key = NULL;
    cJSON_ArrayForEach(key, json_get(relay, "keys")) {
        if (json_get_bool(key, "login", false) != login)
            continue;
        known = known || json_get_string(key, "header");
        if (!out->key &&
            (out->source = credential_first_source(builder, json_get(key, "from"), &out->secret)))
            out->key = key;
        const cJSON *harmless = NULL;
        cJSON_ArrayForEach(harmless, json_get(out->key, "unless"))
            if (out->key && streq(out->secret, harmless->valuestring))
                credential_free(out);
    }
    return known;
}

/* The "exp" claim of a JSON web token, or 0. */
static int64_t token_expiry_ms(const char *token)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    AUTO_BUF claims = {0};
    const char *at = strchr(token, '.'), *digit = NULL;
    for (unsigned bits = 0, count = 0; at && *++at && (digit = strchr(digits, *at));) {
        bits = (bits << 6 | (unsigned)(digit - digits)) & 0xffff;
        if ((count += 6) >= 8)
            buf_add_char(&claims, (char)(bits >> (count -= 8)));
    }
    AUTO_JSON *json = NULL;
    json_parse(buf_str(&claims), claims.len, JSON_LOSSY, &json, NULL);
    return json_get_int(json, "exp", 0) * 1000;
}

/* A refresh token works once, so cordon's use of it would sign the user out on the host. */
static int check_expiry(const struct network_builder *builder, const struct credential *login,
                        struct error *err)
{
    const char *source = json_get_string(login->key, "expires");
    AUTO_FREE char *text = source ? source_value(builder->plan, source) : NULL;
    int64_t expiry_ms = text ? strtoll(text, NULL, 10) : token_expiry_ms(login->secret);
    if (!expiry_ms || expiry_ms > clock_wall_ns() / 1000000)
        return 0;
    AUTO_FREE char *name = credential_describe(login->source);
    error_usage(err, "your login has expired (%s)", name);
    return error_hint(err, "start the agent once outside the jail, which renews it");
}

static int ask(const struct credential *key, const struct credential *login, struct error *err)
{
    AUTO_FREE char *login_name = credential_describe(login->source);
    AUTO_FREE char *key_name = key->key ? credential_describe(key->source) : NULL;
    if (key_name)
        error_usage(err, "you have both a login (%s) and an API key (%s), which are billed apart",
                    login_name, key_name);
    else
        error_usage(err, "you have a login (%s), which cordon relays only if asked to", login_name);
    return error_hint(err,
                      "choose with '--credential login' or '--credential key', or for good with "
                      "\"guest\": {\"credential\": \"login\"} in config.json\n"
                      "see first whether your provider's terms let a login be relayed");
}

int credential_choose(const struct network_builder *builder, const cJSON *relay,
                      struct credential *out, struct error *err)
{
    const char *choice = json_get_string(builder->policy->guest, "credential") ?: "";
    AUTO_CREDENTIAL key = {0};
    AUTO_CREDENTIAL login = {0};
    find(builder, relay, false, &key);
    bool wants_login = find(builder, relay, true, &login) && streq(choice, "login");
    if (wants_login && !login.key) {
        error_usage(err, "found no login");
        return error_hint(err, "sign in outside the jail, or choose '--credential key'");
    }
    bool wants_key = streq(choice, "key") || json_get_bool(key.key, "outranks_login", false);
    /* Whoever exports a login's token has asked for it to be used. */
    bool in_doubt =
        login.key &&
        (key.key || (strchr(login.source, '#') && json_get_string(login.key, "header")));
    if (!wants_login && !wants_key && in_doubt)
        return ask(&key, &login, err);
    struct credential *chosen = wants_login || (login.key && !wants_key) ? &login : &key;
    if (chosen->key && !json_get_string(chosen->key, "header")) {
        AUTO_FREE char *name = credential_describe(chosen->source);
        if (chosen == &key || wants_login) {
            error_usage(err, "the agent would use %s, which cannot be relayed", name);
            return error_hint(err, "export an API key, and choose '--credential key'");
        }
        remark("%s: your login (%s) cannot be relayed", relay->string, name);
        return 0;
    }
    if (chosen == &login && check_expiry(builder, &login, err) < 0)
        return -1;
    *out = *chosen;
    *chosen = (struct credential){0};
    return 0;
}
