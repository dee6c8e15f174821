#include "agent/llm/provider.h"

#include "agent/llm/formats/format.h"
#include "common/base/strv.h"
#include "common/base/text.h"

#include <fnmatch.h>
#include <strings.h>

static const char *either(const char *first, const char *second)
{
    return first && *first ? first : second;
}

const char *llm_first_variable(const cJSON *facts, const char *key)
{
    for (const cJSON *name = json_first(facts, key); name; name = name->next)
        if (cJSON_IsString(name) && text_env(name->valuestring))
            return name->valuestring;
    return NULL;
}

static const char *value_of(struct llm_provider provider, const char *key)
{
    const char *name = llm_first_variable(provider.facts, key);
    return name ? text_env(name) : NULL;
}

const cJSON *llm_find_service(const cJSON *known, const struct llm_endpoint *endpoint,
                              const char *key)
{
    const cJSON *service = json_first(known, "services");
    while (service &&
           (!json_get(service, key) ||
            fnmatch(json_get_string(service, "host") ?: "*", endpoint->host, FNM_CASEFOLD) ||
            fnmatch(json_get_string(service, "path") ?: "*", endpoint->path, 0)))
        service = service->next;
    return service;
}

/* All NULL if there is none. Two providers for one server have the same `facts`. */
static struct llm_provider find(const cJSON *known, const char *name)
{
    static const struct llm_format *const formats[] = {&llm_openai, &llm_responses, &llm_anthropic,
                                                       &llm_gemini, &llm_ollama};
    const cJSON *all = json_get(known, "providers"), *entry = json_get(all, name ?: "");
    const cJSON *like = json_get(all, json_get_string(entry, "like") ?: "");
    for (size_t i = 0; entry && i < ARRAY_LEN(formats); i++)
        if (json_is(entry, "format", formats[i]->name))
            return (struct llm_provider){entry->string, formats[i], like ?: entry};
    return (struct llm_provider){0};
}

int llm_provider_find(const cJSON *known, const char *name, struct llm_provider *out,
                      struct error *err)
{
    if ((*out = find(known, name)).name)
        return 0;
    AUTO_STRV names = {0};
    const cJSON *all = json_get(known, "providers"), *entry;
    cJSON_ArrayForEach(entry, all)
        strv_add(&names, entry->string);
    error_usage(err, "there is no provider named \"%s\"", name);
    const char *nearest = text_nearest(name, (const char *const *)names.items);
    if (nearest)
        return error_hint(err, "did you mean %s?", nearest);
    AUTO_FREE char *list = strv_join(&names, ", ");
    return error_hint(err, "the providers are %s", list);
}

static struct llm_provider by_url(const cJSON *known, const char *url)
{
    long port = (long)json_get_int(find(known, "ollama").facts, "port", 0);
    AUTO_ENDPOINT endpoint = {0};
    if (llm_endpoint_parse(url, port, &endpoint, NULL) < 0)
        return find(known, "openai");
    const char *name = json_get_string(llm_find_service(known, &endpoint, "provider"), "provider");
    return find(known, name ?: endpoint.port == port && !*endpoint.path ? "ollama" : "openai");
}

/* A row of "order" names a provider and the kinds of variable that must be set. One that names a
 * server or a model says more than a key, which may be there for another program. */
static void by_environment(const cJSON *known, bool only_gateways, struct llm_choice *choice)
{
    for (const cJSON *row = json_first(known, "order"); row && !choice->reason; row = row->next) {
        struct llm_provider provider = find(known, cJSON_GetStringValue(row->child));
        const char *url = value_of(provider, "url"), *sign = NULL;
        const cJSON *kind = provider.name ? row->child->next : NULL;
        for (const char *set; kind && (set = llm_first_variable(provider.facts, kind->valuestring));
             kind = kind->next)
            sign = sign ?: set;
        if (kind || !sign || (only_gateways && (!url || provider.format == &llm_ollama)))
            continue;
        bool own = url && by_url(known, url).facts == provider.facts;
        choice->provider = own ? by_url(known, url) : provider;
        choice->reason = xasprintf("%s is set", sign);
    }
}

/* Fails if a variable says that the user reaches this provider's models through another cloud. */
static int refuse_elsewhere(const cJSON *facts, struct error *err)
{
    static const char *const off[] = {"0", "false", "False", "FALSE", "no", "off", NULL};
    for (const cJSON *name = json_first(facts, "elsewhere"); name; name = name->next) {
        if (text_is_among(text_env(name->valuestring) ?: "0", off))
            continue;
        error_usage(err,
                    "%s is set, but cordon cannot use that service, and will not send your "
                    "code to another unasked",
                    name->valuestring);
        return error_hint(err, "name a gateway with --base-url, or a provider with --provider");
    }
    return 0;
}

static int infer(const cJSON *known, const char *model, const struct llm_models *models,
                 struct llm_choice *choice, struct error *err)
{
    struct llm_provider family = find(known, model ? llm_models_provider(models, model) : NULL);
    /* A gateway may serve any family, but a vendor's own service serves only its own. */
    bool gateway = family.format == &llm_responses &&
                   (value_of(family, "url") || value_of(find(known, "azure"), "url"));
    if (gateway || !(value_of(family, "key") || value_of(family, "url")))
        by_environment(known, family.name, choice);
    if (!choice->reason && family.name) {
        choice->provider = family;
        choice->reason = xstrdup("it serves that model");
    }
    if (!choice->reason || choice->provider.format == &llm_ollama ||
        value_of(choice->provider, "url"))
        return 0;
    const cJSON *all = json_get(known, "providers"), *facts;
    cJSON_ArrayForEach(facts, all)
        if ((!family.name || facts == family.facts) && refuse_elsewhere(facts, err) < 0)
            return -1;
    return 0;
}

static int choose_provider(const cJSON *known, const struct llm_settings *settings,
                           const struct llm_settings *saved, const struct llm_models *models,
                           struct llm_choice *choice, struct error *err)
{
    /* A URL on the command line replaces a configured server, not its wire format. */
    bool overridden = !settings->base_url && !settings->model && text_env("OLLAMA_MODEL");
    const struct {
        const char *name, *reason, *source;
    } named[] = {
        {settings->provider, "as asked", NULL},
        {text_env("LLM_PROVIDER"), "LLM_PROVIDER is set", "LLM_PROVIDER"},
        {overridden ? NULL : saved->provider, "set in the configuration", "the configuration"},
    };
    for (size_t i = 0; i < ARRAY_LEN(named); i++) {
        if (!named[i].name)
            continue;
        if (llm_provider_find(known, named[i].name, &choice->provider, err) < 0)
            return named[i].source ? error_wrap(err, "%s", named[i].source) : -1;
        choice->reason = xstrdup(named[i].reason);
        return 0;
    }
    const char *url = either(settings->base_url, overridden ? NULL : saved->base_url);
    const char *model = either(settings->model, text_env("LLM_MODEL"));
    if (!url)
        return infer(known, either(model, overridden ? NULL : saved->model), models, choice, err);
    choice->provider = by_url(known, url);
    choice->reason = xstrdup("going by the base URL");
    return 0;
}

int llm_provider_choose(const cJSON *known, const struct llm_settings *settings,
                        const struct llm_models *models, struct llm_choice *choice,
                        struct error *err)
{
    static const struct llm_settings nothing = {0};
    const struct llm_settings *saved = settings->fallback ?: &nothing;
    *choice = (struct llm_choice){.provider = find(known, "ollama")};
    if (choose_provider(known, settings, saved, models, choice, err) < 0)
        return -1;

    /* One provider's key must not go to the server that was configured for another. */
    struct llm_provider provider = choice->provider;
    struct llm_provider meant = saved->provider   ? find(known, saved->provider)
                                : saved->base_url ? by_url(known, saved->base_url)
                                                  : provider;
    if (meant.facts != provider.facts)
        saved = &nothing;

    const char *from_env = either(text_env("LLM_MODEL"), value_of(provider, "model"));
    const char *own = json_get_string(provider.facts, "base_url");
    choice->model = either(settings->model, either(from_env, either(saved->model, NULL)));
    choice->base_url =
        either(settings->base_url, either(value_of(provider, "url"), either(saved->base_url, own)));
    if (!choice->base_url) {
        error_usage(err, "%s has no server of its own", provider.name);
        return error_hint(err, "set %s, or use --base-url",
                          cJSON_GetStringValue(json_first(provider.facts, "url")));
    }
    if (!saved->base_url || streq(saved->base_url, choice->base_url))
        choice->headers = saved->headers;
    const char *rest = own ? text_after(choice->base_url, own) : NULL;
    choice->own_server = provider.format != &llm_ollama && rest && !rest[strspn(rest, "/")];
    return 0;
}
