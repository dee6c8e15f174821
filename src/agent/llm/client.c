#include "agent/llm/client.h"

#include "agent/llm/formats/format.h"
#include "agent/llm/probe.h"
#include "common/base/text.h"

#include <ctype.h>

enum {
    GUESSED_WINDOW = 32768,
    REPLY_TOKENS = 32000,
    TRIES = 8,
    IDLE_TIMEOUT_MS = 5 * 60 * 1000,
    /* A processor can take this long to read a prompt, and sends nothing meanwhile. */
    LOCAL_IDLE_TIMEOUT_MS = 30 * 60 * 1000,
};

#define SETTING(settings, member)                                                                  \
    ((settings)->member || !(settings)->fallback ? (settings)->member                              \
                                                 : (settings)->fallback->member)

static char *trimmed(const char *text)
{
    text += strspn(text, " \t\r\n");
    size_t len = strlen(text);
    while (len && isspace((unsigned char)text[len - 1]))
        len--;
    return xstrndup(text, len);
}

static void collect_secrets(struct llm *llm)
{
    AUTO_STRV names = {0};
    llm_provider_all_key_variables(&names);
    for (size_t i = 0; i < names.len; i++)
        if (text_env(names.items[i]))
            strv_add_owned(&llm->secrets, trimmed(text_env(names.items[i])));
    if (llm->endpoint.password)
        strv_add(&llm->secrets, llm->endpoint.password);
}

static int set_headers(struct llm *llm, struct error *err)
{
    const struct llm_format *format = llm->provider->format;
    if (format->header)
        strv_add(&llm->headers, format->header);
    const char *wanted = NULL;
    llm->key_variable = llm_provider_key_variable(llm->provider, &llm->endpoint, &wanted);
    if (!llm->key_variable && wanted) {
        error_record(err, 0, true, "%s needs a key", llm->endpoint.host);
        return error_hint(err, "set %s", wanted);
    }
    if (!llm->key_variable)
        return 0;

    AUTO_FREE char *key = trimmed(text_env(llm->key_variable));
    for (const char *at = key; *at; at++)
        if (*at < ' ' || *at > '~')
            return error_usage(err, "%s holds a character that no key has", llm->key_variable);
    if (format->key_header && !text_ends_with(llm->key_variable, "_TOKEN"))
        strv_printf(&llm->headers, "%s: %s", format->key_header, key);
    else
        strv_printf(&llm->headers, "Authorization: Bearer %s", key);
    return 0;
}

static int set_options(struct llm *llm, const struct llm_settings *settings, struct error *err)
{
    const char *temperature = SETTING(settings, temperature);
    char *end = NULL;
    llm->temperature = temperature ? strtod(temperature, &end) : -1;
    if (temperature &&
        (end == temperature || *end || !(llm->temperature >= 0) || llm->temperature > 2))
        return error_usage(err, "the temperature \"%s\" is not a number from 0 to 2", temperature);
    int64_t window = SETTING(settings, context_tokens);
    if (window && window < LLM_WINDOW_MIN)
        return error_usage(err, "a window must have at least %d tokens", LLM_WINDOW_MIN);

    const char *effort = SETTING(settings, effort);
    llm->effort = effort ? xstrdup(effort) : NULL;
    llm->tries = SETTING(settings, tries) > 0 ? SETTING(settings, tries) : TRIES;
    llm->idle_timeout_ms = SETTING(settings, idle_timeout_ms);
    if (llm->idle_timeout_ms <= 0)
        llm->idle_timeout_ms = llm->endpoint.tls ? IDLE_TIMEOUT_MS : LOCAL_IDLE_TIMEOUT_MS;
    return 0;
}

void llm_set_window(struct llm *llm, int64_t tokens)
{
    llm->info.context_tokens = tokens;
    if (llm->info.reply_tokens > tokens / 2)
        llm->info.reply_tokens = tokens / 2;
}

static int64_t at_most(int64_t value, int64_t limit)
{
    return limit > 0 && limit < value ? limit : value;
}

static void set_sizes(struct llm *llm, const struct llm_settings *settings)
{
    int64_t served = llm->server_window >= LLM_WINDOW_MIN ? llm->server_window : 0;
    const int64_t sources[] = {SETTING(settings, context_tokens), llm->facts.context_tokens,
                               llm->preferred_window, served};
    int64_t window = 0;
    for (size_t i = 0; i < ARRAY_LEN(sources) && !window; i++)
        window = sources[i];
    llm->info.context_guessed = !window;
    window = at_most(window ? window : GUESSED_WINDOW, served);

    int64_t reply = SETTING(settings, reply_tokens);
    reply = reply > 0 ? reply : at_most(REPLY_TOKENS, window / 4);
    llm->info.reply_tokens = at_most(reply, llm->facts.reply_tokens);
    llm_set_window(llm, window);
}

static int no_model(const struct llm *llm, struct error *err)
{
    error_record(err, 0, true, "no model is set, and no Ollama is running at %s",
                 llm->endpoint.shown);
    return error_hint(err, "set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY\n"
                           "or start Ollama with: ollama serve\n"
                           "or name any OpenAI-compatible server with --base-url");
}

static int set_up(struct llm *llm, const struct llm_settings *settings, struct error *err)
{
    struct llm_choice choice = {0};
    if (llm_models_load(&llm->models, err) < 0 ||
        llm_provider_choose(settings, &llm->models, &choice, err) < 0)
        return -1;
    llm->provider = choice.provider;
    llm->reason = choice.reason ? choice.reason : xstrdup("it is running");
    llm->model = choice.model ? xstrdup(choice.model) : NULL;
    llm->own_server = choice.own_server;
    if (llm_endpoint_parse(choice.base_url, choice.provider->bare_port, &llm->endpoint, err) < 0)
        return -1;
    collect_secrets(llm);
    if (set_headers(llm, err) < 0 || set_options(llm, settings, err) < 0)
        return -1;

    llm->http = llm_http_new();
    if (llm_probe(llm, err) < 0)
        return choice.reason || llm->reached ? -1 : no_model(llm, err);
    const char *usual = llm_models_default(&llm->models, llm->provider->name);
    if (!llm->model && !usual)
        return error_usage(err, "%s has no default model; name one with --model",
                           llm->provider->name);
    llm->model = llm->model ? llm->model : xstrdup(usual);

    llm->facts = llm_models_facts(&llm->models, llm->model);
    llm->quirks |= llm->facts.printed_calls ? LLM_QUIRK_NO_TOOLS : 0;
    llm->info.provider = llm->provider->name;
    llm->info.model = llm->model;
    llm->info.base_url = llm->endpoint.shown;
    llm->info.reason = llm->reason;
    llm->info.priced = llm->facts.price;
    set_sizes(llm, settings);
    return 0;
}

int llm_open(const struct llm_settings *settings, struct llm **out, struct error *err)
{
    struct llm *llm = xcalloc(1, sizeof(*llm));
    if (set_up(llm, settings, err) < 0) {
        llm_close(llm);
        return -1;
    }
    *out = llm;
    return 0;
}

const struct llm_info *llm_info(const struct llm *llm)
{
    return &llm->info;
}

void llm_close(struct llm *llm)
{
    if (!llm)
        return;
    llm_http_free(llm->http);
    llm_endpoint_free(&llm->endpoint);
    llm_models_free(&llm->models);
    strv_free(&llm->headers);
    strv_free(&llm->secrets);
    free(llm->model);
    free(llm->reason);
    free(llm->effort);
    free(llm);
}
