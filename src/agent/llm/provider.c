#include "agent/llm/provider.h"

#include "agent/llm/formats/format.h"
#include "common/base/text.h"

#include <strings.h>

enum { OPENAI, RESPONSES, ANTHROPIC, GEMINI, OLLAMA };

const char *const llm_provider_names[] = {"openai", "openai-responses", "anthropic",
                                          "gemini", "ollama",           NULL};

static const struct llm_provider PROVIDERS[] = {
    [OPENAI] = {"openai",
                &llm_openai,
                "https://api.openai.com/v1",
                "OPENAI_BASE_URL",
                "OPENAI_MODEL",
                {"OPENAI_API_KEY"}},
    [RESPONSES] = {"openai-responses",
                   &llm_responses,
                   "https://api.openai.com/v1",
                   "OPENAI_BASE_URL",
                   "OPENAI_MODEL",
                   {"OPENAI_API_KEY"}},
    [ANTHROPIC] = {"anthropic",
                   &llm_anthropic,
                   "https://api.anthropic.com",
                   "ANTHROPIC_BASE_URL",
                   "ANTHROPIC_MODEL",
                   {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}},
    [GEMINI] = {"gemini",
                &llm_gemini,
                "https://generativelanguage.googleapis.com",
                "GOOGLE_GEMINI_BASE_URL",
                "GEMINI_MODEL",
                {"GEMINI_API_KEY", "GOOGLE_API_KEY"}},
    [OLLAMA] = {"ollama",
                &llm_ollama,
                "http://127.0.0.1:11434",
                "OLLAMA_HOST",
                "OLLAMA_MODEL",
                {"OLLAMA_API_KEY"},
                11434},
};

/* Services with a key of their own, and the provider that a URL on their host means. */
static const struct host {
    const char *name;
    const char *key_variable;
    int provider;
} HOSTS[] = {
    {"api.openai.com", "OPENAI_API_KEY", RESPONSES},
    {"api.anthropic.com", "ANTHROPIC_API_KEY", ANTHROPIC},
    {"generativelanguage.googleapis.com", "GEMINI_API_KEY", GEMINI},
    {"ollama.com", "OLLAMA_API_KEY", OLLAMA},
    {"openrouter.ai", "OPENROUTER_API_KEY", OPENAI},
    {"api.deepseek.com", "DEEPSEEK_API_KEY", OPENAI},
    {"api.groq.com", "GROQ_API_KEY", OPENAI},
    {"api.mistral.ai", "MISTRAL_API_KEY", OPENAI},
    {"api.x.ai", "XAI_API_KEY", OPENAI},
};

/* The first that is set decides. A variable that names a model or a server says more than a key,
 * which may be there for another program. */
static const struct {
    const char *variable;
    int provider;
} SIGNS[] = {
    {"OLLAMA_MODEL", OLLAMA},           {"OPENAI_BASE_URL", OPENAI},
    {"ANTHROPIC_API_KEY", ANTHROPIC},   {"ANTHROPIC_AUTH_TOKEN", ANTHROPIC},
    {"OPENAI_API_KEY", RESPONSES},      {"GEMINI_API_KEY", GEMINI},
    {"GOOGLE_API_KEY", GEMINI},         {"ANTHROPIC_BASE_URL", ANTHROPIC},
    {"GOOGLE_GEMINI_BASE_URL", GEMINI}, {"OLLAMA_HOST", OLLAMA},
};

static const char *either(const char *first, const char *second)
{
    return first && *first ? first : second;
}

static const struct host *find_host(const struct llm_endpoint *endpoint)
{
    for (size_t i = 0; i < ARRAY_LEN(HOSTS); i++)
        if (strcasecmp(endpoint->host, HOSTS[i].name) == 0)
            return &HOSTS[i];
    return NULL;
}

static const char *first_key(const struct llm_provider *provider)
{
    for (const char *const *name = provider->key_variables; *name; name++)
        if (text_env(*name))
            return *name;
    return NULL;
}

const char *llm_provider_key_variable(const struct llm_provider *provider,
                                      const struct llm_endpoint *endpoint, const char **wanted)
{
    const struct host *host = find_host(endpoint);
    *wanted = host ? host->key_variable : NULL;
    return host && endpoint->tls && text_env(host->key_variable) ? host->key_variable
                                                                 : first_key(provider);
}

void llm_provider_all_key_variables(struct strv *names)
{
    for (size_t i = 0; i < ARRAY_LEN(PROVIDERS); i++)
        strv_add_all(names, PROVIDERS[i].key_variables);
    for (size_t i = 0; i < ARRAY_LEN(HOSTS); i++)
        strv_add_unique(names, HOSTS[i].key_variable);
}

static const struct llm_provider *find(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LEN(PROVIDERS); i++)
        if (streq(name, PROVIDERS[i].name))
            return &PROVIDERS[i];
    return NULL;
}

static int by_name(const char *name, const char *reason, struct llm_choice *choice,
                   struct error *err)
{
    if ((choice->provider = find(name))) {
        choice->reason = xstrdup(reason);
        return 0;
    }
    error_record(err, 0, true, "there is no provider named \"%s\"", name);
    const char *nearest = text_nearest(name, llm_provider_names);
    if (nearest)
        return error_hint(err, "did you mean %s?", nearest);
    AUTO_STRV names = {0};
    strv_add_all(&names, llm_provider_names);
    AUTO_FREE char *list = strv_join(&names, ", ");
    return error_hint(err, "the providers are %s", list);
}

static const struct llm_provider *by_url(const char *url)
{
    AUTO_ENDPOINT endpoint = {0};
    if (llm_endpoint_parse(url, PROVIDERS[OLLAMA].bare_port, &endpoint, NULL) < 0)
        return &PROVIDERS[OPENAI];
    const struct host *host = find_host(&endpoint);
    if (text_ends_with(endpoint.path, "/anthropic"))
        return &PROVIDERS[ANTHROPIC];
    if (host && (!*endpoint.path || host->provider == RESPONSES))
        return &PROVIDERS[host->provider];
    bool ollama = endpoint.port == PROVIDERS[OLLAMA].bare_port && !*endpoint.path;
    return &PROVIDERS[ollama ? OLLAMA : OPENAI];
}

static void by_environment(const struct llm_provider *family, struct llm_choice *choice)
{
    for (size_t i = 0; i < ARRAY_LEN(SIGNS) && !choice->provider; i++) {
        const struct llm_provider *provider = &PROVIDERS[SIGNS[i].provider];
        const char *url = text_env(provider->url_variable);
        /* A gateway may serve any family, but a vendor's own service serves only its own. */
        if (!text_env(SIGNS[i].variable) || (family && !(url && provider != &PROVIDERS[OLLAMA])))
            continue;
        bool own = url && provider == &PROVIDERS[OPENAI] && by_url(url) == &PROVIDERS[RESPONSES];
        choice->provider = own ? &PROVIDERS[RESPONSES] : provider;
        choice->reason = xasprintf("%s is set", SIGNS[i].variable);
    }
}

static void infer(const char *model, const struct llm_models *models, struct llm_choice *choice)
{
    const struct llm_provider *family = find(model ? llm_models_provider(models, model) : NULL);
    bool gateway = family == &PROVIDERS[RESPONSES] && text_env(family->url_variable);
    if (!family || gateway || !(first_key(family) || text_env(family->url_variable)))
        by_environment(family, choice);
    if (!choice->provider && family) {
        choice->provider = family;
        choice->reason = xstrdup("it serves that model");
    }
}

static int choose_provider(const struct llm_settings *settings, const struct llm_settings *saved,
                           const struct llm_models *models, struct llm_choice *choice,
                           struct error *err)
{
    if (settings->provider)
        return by_name(settings->provider, "as asked", choice, err);
    const char *named = text_env("LLM_PROVIDER");
    if (named)
        return by_name(named, "LLM_PROVIDER is set", choice, err) < 0
                   ? error_wrap(err, "LLM_PROVIDER")
                   : 0;
    /* A URL on the command line replaces a configured server, not its wire format. */
    bool overridden = !settings->base_url && !settings->model && text_env("OLLAMA_MODEL");
    if (saved->provider && !overridden)
        return by_name(saved->provider, "set in the configuration", choice, err) < 0
                   ? error_wrap(err, "the configuration")
                   : 0;
    const char *url = either(settings->base_url, overridden ? NULL : saved->base_url);
    if (url) {
        choice->provider = by_url(url);
        choice->reason = xstrdup("going by the base URL");
    } else {
        const char *model = either(settings->model, text_env("LLM_MODEL"));
        infer(either(model, overridden ? NULL : saved->model), models, choice);
    }
    return 0;
}

int llm_provider_choose(const struct llm_settings *settings, const struct llm_models *models,
                        struct llm_choice *choice, struct error *err)
{
    static const struct llm_settings nothing = {0};
    const struct llm_settings *saved = settings->fallback ? settings->fallback : &nothing;
    *choice = (struct llm_choice){0};
    if (choose_provider(settings, saved, models, choice, err) < 0)
        return -1;

    if (!choice->provider)
        choice->provider = &PROVIDERS[OLLAMA];

    /* One provider's key must not go to the server that was configured for another. */
    const struct llm_provider *provider = choice->provider;
    const struct llm_provider *meant = find(saved->provider);
    if (!saved->provider)
        meant = saved->base_url ? by_url(saved->base_url) : provider;
    if (meant != provider && (!meant || !streq(meant->url_variable, provider->url_variable)))
        saved = &nothing;

    const char *from_env = either(text_env("LLM_MODEL"), text_env(provider->model_variable));
    choice->model = either(settings->model, either(from_env, either(saved->model, NULL)));
    choice->base_url =
        either(settings->base_url, either(text_env(provider->url_variable),
                                          either(saved->base_url, provider->base_url)));
    const char *rest = text_after(choice->base_url, provider->base_url);
    choice->own_server = provider != &PROVIDERS[OLLAMA] && rest && !rest[strspn(rest, "/")];
    return 0;
}
