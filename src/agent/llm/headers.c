#include "agent/llm/headers.h"

#include "agent/llm/formats/format.h"
#include "common/base/data.h"
#include "common/base/text.h"

#include <ctype.h>
#include <strings.h>

static char *trimmed(const char *text, size_t len)
{
    for (; len && isspace((unsigned char)*text); len--)
        text++;
    while (len && isspace((unsigned char)text[len - 1]))
        len--;
    return xstrndup(text, len);
}

/* Every service's key is blanked, whichever one is in use. */
static void collect_keys(struct llm *llm, const cJSON *entries)
{
    const cJSON *entry;
    cJSON_ArrayForEach(entry, entries)
        for (const cJSON *name = json_first(entry, "key"); name; name = name->next) {
            const char *key = text_env(name->valuestring);
            if (key)
                strv_add_owned(&llm->secrets, trimmed(key, strlen(key)));
        }
}

/* Replaces any header of that name. `source` is for errors, which must not show the value. */
static int set_header(struct llm *llm, const char *source, const char *name, const char *given,
                      struct error *err)
{
    AUTO_FREE char *value = trimmed(given, strlen(given));
    for (const char *at = value; *at; at++)
        if (*at < ' ' || *at > '~')
            return error_usage(err, "%s holds a character that no key or header has", source);
    AUTO_FREE char *lower = xstrdup(name);
    for (char *at = lower; *at; at++)
        *at = isalnum((unsigned char)*at) || strchr("!#$%&'*+-.^_`|~", *at)
                  ? (char)tolower((unsigned char)*at)
                  : ' ';
    if (!*lower || strchr(lower, ' '))
        return error_usage(err, "%s has a header whose name is not one word", source);

    AUTO_FREE char *start = xasprintf("%s:", name);
    for (size_t i = llm->headers.len; i-- > 0;)
        if (strncasecmp(llm->headers.items[i], start, strlen(start)) == 0)
            strv_remove(&llm->headers, i);
    strv_printf(&llm->headers, "%s %s", start, value);
    bool has_scheme = text_ends_with(lower, "authorization") && strchr(value, ' ');
    if (!data_matches(json_get(llm->known, "public_headers"), lower))
        strv_add_unique(&llm->secrets, has_scheme ? strrchr(value, ' ') + 1 : value);
    return 0;
}

/* The SDKs read a "Name: value" from each line. */
static int set_custom(struct llm *llm, const char *variable, struct error *err)
{
    const char *text = text_env(variable) ?: "";
    AUTO_STRV lines = {0};
    strv_split(&lines, text, strlen(text), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        const char *line = lines.items[i];
        size_t len = strcspn(line, ":");
        AUTO_FREE char *name = trimmed(line, len);
        if (!line[len] && *name)
            return error_usage(err, "%s has a line that is not \"Name: value\"", variable);
        if (line[len] && set_header(llm, variable, name, line + len + 1, err) < 0)
            return -1;
    }
    return 0;
}

static int set_key(struct llm *llm, const cJSON *service, struct error *err)
{
    /* A host's own key goes only to that host, which takes TLS to know. */
    bool trusted = llm->endpoint.tls || !json_get(service, "host");
    llm->key_variable = (trusted ? llm_first_variable(service, "key") : NULL)
                            ?: llm_first_variable(llm->provider.facts, "key");
    if (!llm->key_variable)
        return 0;
    const char *key = text_env(llm->key_variable);
    const char *name = json_get_string(service, "key_header")
                           ?: json_get_string(llm->provider.facts, "key_header");
    if (name && !text_ends_with(llm->key_variable, "_TOKEN"))
        return set_header(llm, llm->key_variable, name, key, err);
    AUTO_FREE char *bearer = xasprintf("Bearer %s", key + strspn(key, " \t\r\n"));
    return set_header(llm, llm->key_variable, "Authorization", bearer, err);
}

int llm_set_headers(struct llm *llm, const cJSON *configured, struct error *err)
{
    collect_keys(llm, json_get(llm->known, "providers"));
    collect_keys(llm, json_get(llm->known, "services"));
    if (llm->endpoint.password)
        strv_add(&llm->secrets, llm->endpoint.password);
    if (llm->provider.format->header)
        strv_add(&llm->headers, llm->provider.format->header);

    const cJSON *facts = llm->provider.facts, *header;
    const cJSON *service = llm_find_service(llm->known, &llm->endpoint, "key");
    const char *custom = json_get_string(facts, "custom_headers") ?: "";
    if (set_key(llm, service, err) < 0)
        return -1;
    if (!llm->key_variable && json_get(service, "host") && !configured && !text_env(custom)) {
        const cJSON *wanted = json_first(service, "key");
        error_usage(err, "%s needs a key", llm->endpoint.host);
        return error_hint(err, "set %s", cJSON_GetStringValue(wanted));
    }
    cJSON_ArrayForEach(header, configured)
        if (set_header(llm, "the setting \"headers\"", header->string,
                       cJSON_GetStringValue(header) ?: "", err) < 0)
            return -1;
    const cJSON *variables = json_get(facts, "headers");
    cJSON_ArrayForEach(header, variables)
        if (text_env(header->valuestring) && set_header(llm, header->valuestring, header->string,
                                                        text_env(header->valuestring), err) < 0)
            return -1;
    return set_custom(llm, custom, err);
}
