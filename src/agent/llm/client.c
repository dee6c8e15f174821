#include "agent/llm/client.h"

#include "agent/llm/formats/format.h"
#include "agent/llm/headers.h"
#include "agent/llm/probe.h"
#include "common/base/data.h"
#include "common/base/text.h"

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

static int64_t at_most(int64_t value, int64_t limit)
{
    return limit > 0 && limit < value ? limit : value;
}

/* Nothing makes the window larger than the server says that it can be. */
static void set_sizes(struct llm *llm, const struct llm_settings *settings, int64_t largest)
{
    int64_t window = SETTING(settings, context_tokens) ?: llm->facts.context_tokens;
    llm->info.context_guessed = !window;
    window = at_most(window ?: GUESSED_WINDOW, largest >= LLM_WINDOW_MIN ? largest : 0);
    int64_t reply = SETTING(settings, reply_tokens);
    reply = reply > 0 ? reply : at_most(REPLY_TOKENS, window / 4);
    llm->info.context_tokens = window;
    llm->info.reply_tokens = at_most(at_most(reply, llm->facts.reply_tokens), window / 2);
}

static int no_model(const struct llm *llm, struct error *err)
{
    error_record(err, 0, true, "no model is set, and no Ollama is running at %s",
                 llm->endpoint.shown);
    return error_hint(err, "set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY\n"
                           "or start Ollama with: ollama serve\n"
                           "or name any OpenAI-compatible server with --base-url");
}

/* Azure's SDK takes the address of a resource, and adds the path of the dated or the newer API. */
static int complete_azure(struct llm *llm, struct error *err)
{
    struct llm_endpoint *endpoint = &llm->endpoint;
    const char *deployment = strstr(endpoint->path, "/openai/deployments/");
    const cJSON *azure = json_get(json_get(llm->known, "providers"), "azure");
    if (!deployment && llm->provider.facts != azure)
        return 0;
    if (deployment && !llm->model)
        llm->model = xstrdup(strrchr(deployment, '/') + 1);
    if (!llm->model)
        return error_usage(err, "Azure needs the name of a deployment; give it with --model");
    const char *variable = llm_first_variable(azure, "api_version");
    bool dated = llm->provider.format == &llm_openai && (variable || endpoint->query);
    AUTO_FREE char *rest =
        llm_endpoint_fill(dated ? "/openai/deployments/*" : "/openai/v1", llm->model);
    bool bare = !deployment && !text_ends_with(endpoint->path, "/v1");
    const char *added = !bare                                       ? ""
                        : text_ends_with(endpoint->path, "/openai") ? strchr(rest + 1, '/')
                                                                    : rest;
    AUTO_FREE char *query = variable && !endpoint->query && (deployment || (bare && dated))
                                ? llm_endpoint_fill("api-version=*", text_env(variable))
                                : NULL;
    AUTO_FREE char *url = llm_endpoint_url(endpoint, added, query);
    llm_endpoint_free(endpoint);
    return llm_endpoint_parse(url, 0, endpoint, err);
}

static void take_facts(struct llm *llm)
{
    const struct llm_facts *facts = &llm->facts;
    const struct llm_format *format = llm->provider.format;
    llm->facts = llm_models_facts(&llm->models, llm->model);
    if (facts->printed_calls)
        llm->quirks |= LLM_QUIRK_NO_TOOLS;
    if (facts->thinking && !streq(facts->thinking, "effort"))
        llm->quirks |=
            streq(facts->thinking, "none") ? LLM_QUIRK_NO_THINKING : LLM_QUIRK_THINKING_BUDGET;
    if (format->cache_marks == LLM_MARKS_NEVER ||
        (format->cache_marks == LLM_MARKS_BY_MODEL && !facts->cache_marks))
        llm->quirks |= LLM_QUIRK_NO_CACHE_MARKS;
    llm->info.provider = llm->provider.name;
    llm->info.model = llm->model;
    llm->info.base_url = llm->endpoint.shown;
    llm->info.reason = llm->reason;
    llm->info.priced = facts->price;
    llm->lacks_cost =
        !facts->price && (llm->own_server || format == &llm_ollama || format == &llm_gemini);
    llm->info.is_vendors = llm->own_server;
    llm->info.sees_pictures = facts->pictures;
}

int llm_check_cost(const struct llm *llm, struct error *err)
{
    if (!llm->needs_cost || !llm->lacks_cost)
        return 0;
    error_usage(
        err,
        "cannot keep to --max-cost: the price of %s is not known, and the server reports no cost",
        llm->model);
    return error_hint(err, "add it to models.json (see cordon-models(5)), or use --max-tokens");
}

static int set_up(struct llm *llm, const struct llm_settings *settings, struct error *err)
{
    if (data_load("data/providers.json", &llm->known, err) < 0 ||
        data_load("data/model-errors.json", &llm->errors, err) < 0 ||
        llm_models_load(&llm->models, json_get(llm->known, "providers"), err) < 0)
        return -1;
    struct llm_choice choice = {0};
    int chosen = llm_provider_choose(llm->known, settings, &llm->models, &choice, err);
    llm->reason = choice.reason ?: xstrdup("it is running");
    if (chosen < 0)
        return -1;
    llm->provider = choice.provider;
    llm->model = xstrdup_or_null(choice.model);
    llm->own_server = choice.own_server;
    long port = (long)json_get_int(llm->provider.facts, "port", 0);
    if (llm_endpoint_parse(choice.base_url, port, &llm->endpoint, err) < 0 ||
        complete_azure(llm, err) < 0 || llm_set_headers(llm, choice.headers, err) < 0 ||
        set_options(llm, settings, err) < 0 || llm_http_new(&llm->endpoint, &llm->http, err) < 0)
        return -1;
    strv_extend(&llm->unstored, &llm->secrets);
    if (settings->fallback)
        strv_extend(&llm->unstored, &settings->fallback->unstored);

    int64_t largest = 0;
    if (llm_probe(llm, &largest, err) < 0)
        return choice.reason || llm->reached ? -1 : no_model(llm, err);
    take_facts(llm);
    set_sizes(llm, settings, largest);
    llm->needs_cost = settings->needs_cost;
    return llm_check_cost(llm, err);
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

bool llm_takes_tools(const struct llm *llm)
{
    return !(llm->quirks & LLM_QUIRK_NO_TOOLS);
}

void llm_close(struct llm *llm)
{
    if (!llm)
        return;
    llm_http_free(llm->http);
    llm_endpoint_free(&llm->endpoint);
    llm_models_free(&llm->models);
    json_free(&llm->known);
    json_free(&llm->errors);
    strv_free(&llm->headers);
    strv_free(&llm->secrets);
    strv_free(&llm->unstored);
    free(llm->model);
    free(llm->reason);
    free(llm->effort);
    free(llm);
}
