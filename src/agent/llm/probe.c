#include "agent/llm/probe.h"

#include "agent/llm/client.h"
#include "agent/llm/formats/format.h"
#include "common/base/clock.h"
#include "common/base/text.h"

#include <poll.h>

enum {
    PROBE_TIMEOUT_MS = 10000,
    LOADING_MS = 5 * 60 * 1000,
    LOADING_POLL_MS = 250,
    ANSWER_MAX = 4 << 20,
    NAMES_SHOWN = 12,
    /* Ollama sets memory aside for the whole window, so a model's largest is seldom wanted. */
    OLLAMA_WINDOW = 32768,
};

struct answer {
    struct buf body;
    int64_t deadline;
};

static int64_t receive(void *data, const char *bytes, size_t len)
{
    struct answer *answer = data;
    buf_add(&answer->body, bytes, len);
    return answer->body.len > ANSWER_MAX ? 0 : PROBE_TIMEOUT_MS;
}

static bool is_late(void *data)
{
    const struct answer *answer = data;
    return clock_left(answer->deadline) == 0;
}

/* Returns the status, with any JSON of the answer in *out; or 0 and the cause if none came. */
static long ask(struct llm *llm, const char *path, const struct buf *body, cJSON **out,
                struct error *err)
{
    AUTO_FREE char *url = llm_endpoint_url(&llm->endpoint, path, NULL);
    struct answer answer = {.deadline = clock_deadline(PROBE_TIMEOUT_MS)};
    const struct llm_http_request request = {
        .url = url,
        .headers = &llm->headers,
        .body = body,
        .direct = llm->endpoint.loopback,
        .idle_timeout_ms = PROBE_TIMEOUT_MS,
        .receive = receive,
        .cancelled = is_late,
        .data = &answer,
    };
    AUTO_RESPONSE response = {0};
    llm_http_send(llm->http, &request, &response);
    const struct buf *text = response.body.len ? &response.body : &answer.body;
    if (response.end == LLM_HTTP_DONE)
        (void)json_parse(buf_str(text), text->len, JSON_LOSSY, out, NULL);
    buf_free(&answer.body);
    llm->reached |= response.status != 0;
    if (!response.status) {
        AUTO_FREE char *cause = llm_quote(llm, response.cause ? response.cause : "no answer");
        error_record(err, 0, false, "cannot reach the model server at %s: %s", llm->endpoint.shown,
                     cause);
    }
    return response.status;
}

/* llama.cpp answers 503 until its model is loaded, and only then says what that model can do. A
 * signal ends the wait. */
static long ask_when_ready(struct llm *llm, const char *path, cJSON **out, struct error *err)
{
    int64_t deadline =
        clock_deadline(llm->idle_timeout_ms < LOADING_MS ? llm->idle_timeout_ms : LOADING_MS);
    for (;;) {
        AUTO_JSON *answer = NULL;
        long status = ask(llm, path, NULL, &answer, err);
        if (status != 503 || !json_is(json_get(answer, "error"), "type", "unavailable_error")) {
            *out = TAKE(answer);
            return status;
        }
        if (clock_left(deadline) == 0 || poll(NULL, 0, LOADING_POLL_MS) < 0) {
            error_record(err, 0, false, "the server at %s is still loading its model",
                         llm->endpoint.shown);
            return error_hint(err, "try again when it is ready");
        }
    }
}

static const cJSON *find_model(const cJSON *list, const char *key, const char *model)
{
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, list)
        if (json_is(entry, key, model))
            return entry;
    return NULL;
}

static char *model_names(const struct llm *llm, const cJSON *list, const char *key)
{
    AUTO_STRV names = {0};
    for (const cJSON *entry = list ? list->child : NULL; entry; entry = entry->next) {
        if (names.len == NAMES_SHOWN) {
            strv_add(&names, "...");
            break;
        }
        if (json_get_string(entry, key))
            strv_add(&names, json_get_string(entry, key));
    }
    AUTO_FREE char *joined = strv_join(&names, ", ");
    return llm_quote(llm, names.len ? joined : "none");
}

/* llama.cpp states the window of one slot, and whether the chat template shows tools at all. */
static void ask_llama_cpp(struct llm *llm)
{
    AUTO_JSON *props = NULL;
    ask(llm, "/../props", NULL, &props, NULL);
    const cJSON *slot = json_get(props, "default_generation_settings");
    llm->server_window = json_get_int(slot, "n_ctx", llm->server_window);
    const cJSON *caps = json_get(props, "chat_template_caps");
    if (!json_get_bool(caps, "supports_tools", true) ||
        !json_get_bool(caps, "supports_tool_calls", true))
        llm->quirks |= LLM_QUIRK_NO_TOOLS;
}

static int probe_compatible(struct llm *llm, struct error *err)
{
    static const char *const window_keys[] = {"max_model_len", "context_length", "context_window",
                                              "max_context_length"};
    AUTO_JSON *answer = NULL;
    AUTO_ERROR cause = {0};
    long status = ask_when_ready(llm, "/models", &answer, &cause);
    if (!status)
        error_record_hint(&cause, "start the server, or correct the base URL");
    if (status < 0 || (!status && !llm->model))
        return error_move(err, &cause);
    const cJSON *first = json_first(answer, "data");
    if (!first)
        return 0;

    const cJSON *list = json_get(answer, "data");
    const char *usual = llm_models_default(&llm->models, llm->provider->name);
    const cJSON *entry = find_model(list, "id", llm->model ? llm->model : usual ? usual : "");
    /* llama.cpp serves its one model under any name. */
    if (!entry && !first->next && (!llm->model || json_is(first, "owned_by", "llamacpp")))
        entry = first;
    if (!llm->model && !json_get_string(entry, "id")) {
        AUTO_FREE char *names = model_names(llm, list, "id");
        error_record(err, 0, true, "the server at %s has several models", llm->endpoint.shown);
        return error_hint(err, "choose one with --model: %s", names);
    }
    if (!llm->model)
        llm->model = xstrdup(json_get_string(entry, "id"));
    for (size_t i = 0; i < ARRAY_LEN(window_keys) && llm->server_window <= 0; i++)
        llm->server_window = json_get_int(entry, window_keys[i], 0);
    llm->info.continues_replies =
        llm->provider->format == &llm_openai &&
        (json_is(entry, "owned_by", "llamacpp") || json_is(entry, "owned_by", "vllm"));
    if (json_is(entry, "owned_by", "llamacpp"))
        ask_llama_cpp(llm);
    return 0;
}

static void read_ollama_model(struct llm *llm, const cJSON *shown)
{
    const cJSON *info = json_get(shown, "model_info");
    const char *architecture = json_get_string(info, "general.architecture");
    AUTO_FREE char *key = xasprintf("%s.context_length", architecture ? architecture : "");
    llm->server_window = json_get_int(info, key, 0);

    const char *parameters = json_get_string(shown, "parameters");
    const char *saved = parameters ? strstr(parameters, "num_ctx ") : NULL;
    long window = saved ? strtol(saved + strlen("num_ctx "), NULL, 10) : 0;
    if (window >= LLM_WINDOW_MIN && window <= INT32_MAX)
        llm->preferred_window = window;

    const cJSON *capability = json_first(shown, "capabilities");
    bool tools = !capability;
    for (; capability; capability = capability->next)
        tools |= cJSON_IsString(capability) && streq(capability->valuestring, "tools");
    if (!tools)
        llm->quirks |= LLM_QUIRK_NO_TOOLS;
}

static int probe_ollama(struct llm *llm, struct error *err)
{
    llm->preferred_window = OLLAMA_WINDOW;
    llm->info.continues_replies = true;
    AUTO_JSON *tags = NULL;
    if (!ask(llm, "/api/tags", NULL, &tags, err))
        return error_hint(err, "start it with: ollama serve");
    const char *usual = llm_models_default(&llm->models, llm->provider->name);
    if (!llm->model && usual)
        llm->model = xstrdup(usual);
    if (!llm->model || !json_get(tags, "models"))
        return 0;

    AUTO_JSON *question = cJSON_CreateObject();
    json_add_string(question, "model", llm->model);
    AUTO_BUF body = {0};
    json_print(&body, question);
    AUTO_JSON *shown = NULL;
    const cJSON *list = json_get(tags, "models");
    AUTO_FREE char *tagged = xasprintf("%s:latest", llm->model);
    if (ask(llm, "/api/show", &body, &shown, NULL) == 404 &&
        !find_model(list, "name", llm->model) && !find_model(list, "name", tagged)) {
        AUTO_FREE char *names = model_names(llm, list, "name");
        error_record(err, 0, true, "the Ollama at %s has no model %s", llm->endpoint.shown,
                     llm->model);
        return error_hint(err,
                          "fetch it with: ollama pull %s\nor choose one that it has with "
                          "--model: %s",
                          llm->model, names);
    }
    read_ollama_model(llm, shown);
    return 0;
}

int llm_probe(struct llm *llm, struct error *err)
{
    const struct llm_format *format = llm->provider->format;
    if (format == &llm_ollama)
        return probe_ollama(llm, err);
    bool compatible = format == &llm_openai || format == &llm_responses;
    return compatible && !llm->own_server ? probe_compatible(llm, err) : 0;
}

int llm_check_reachable(struct llm *llm, struct error *err)
{
    AUTO_JSON *answer = NULL;
    if (llm->reached || ask(llm, "/", NULL, &answer, err))
        return 0;
    return error_hint(err, "start the server, or correct the base URL");
}
