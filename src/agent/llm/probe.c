#include "agent/llm/probe.h"

#include "agent/llm/formats/format.h"
#include "common/base/clock.h"
#include "common/base/path.h"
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
    /* What it loads with on a small machine where nobody has set a size. */
    OLLAMA_UNSET_WINDOW = 4096,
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

static void state_tokens(struct llm *llm, const char *key, int64_t tokens)
{
    if (tokens >= LLM_WINDOW_MIN && tokens <= INT32_MAX)
        json_set(llm->models.stated, key, cJSON_CreateNumber((double)tokens));
}

static void state_pictures(struct llm *llm, bool seen)
{
    json_set(llm->models.stated, "pictures", cJSON_CreateBool(seen));
}

static int64_t stated_window(const struct llm *llm)
{
    return json_get_int(llm->models.stated, "context_tokens", 0);
}

/* The first value that the entry has at any of the dotted paths under `key`. */
static const cJSON *pick(const cJSON *entry, const cJSON *paths, const char *key)
{
    for (const cJSON *path = json_first(paths, key); path; path = path->next) {
        AUTO_STRV steps = {0};
        strv_split(&steps, path->valuestring, strlen(path->valuestring), '.');
        const cJSON *value = entry;
        for (size_t i = 0; i < steps.len; i++)
            value = json_get(value, steps.items[i]);
        if (value && !cJSON_IsNull(value))
            return value;
    }
    return NULL;
}

static void read_price(struct llm *llm, const cJSON *entry, const cJSON *paths)
{
    AUTO_JSON *price = cJSON_CreateObject();
    const cJSON *part;
    cJSON_ArrayForEach(part, paths) {
        const cJSON *value = pick(entry, paths, part->string);
        const char *text = cJSON_GetStringValue(value);
        double each = text ? strtod(text, NULL) : cJSON_GetNumberValue(value);
        /* A router gives -1, and a larger number is in some other unit than dollars a token. */
        if (each >= 0 && each < 0.01)
            json_add(price, part->string, cJSON_CreateNumber(each * 1e6));
    }
    if (json_get(price, "input") && json_get(price, "output"))
        json_set(llm->models.stated, "price", TAKE(price));
}

/* Takes what a server's description of a model says, under any of the names in use. */
static void read_entry(struct llm *llm, const cJSON *entry)
{
    const cJSON *paths = json_get(llm->known, "stated");
    for (const char *const *key = (const char *const[]){"context_tokens", "reply_tokens", NULL};
         *key; key++) {
        const cJSON *value = pick(entry, paths, *key);
        state_tokens(llm, *key, value && cJSON_IsNumber(value) ? value->valueint : 0);
    }
    if (pick(entry, paths, "pictures"))
        state_pictures(llm, cJSON_IsTrue(pick(entry, paths, "pictures")));
    else if (json_lists(json_get(entry, "architecture"), "input_modalities", "image"))
        state_pictures(llm, true);
    read_price(llm, entry, json_get(paths, "price"));

    const cJSON *types = json_get(json_get(json_get(entry, "capabilities"), "thinking"), "types");
    if (types)
        json_set(llm->models.stated, "thinking",
                 cJSON_CreateString(
                     json_get_bool(json_get(types, "adaptive"), "supported", false)  ? "effort"
                     : json_get_bool(json_get(types, "enabled"), "supported", false) ? "budget"
                                                                                     : "none"));
}

/* llama.cpp states the window of one slot, and whether the chat template shows tools at all. */
static void ask_llama_cpp(struct llm *llm)
{
    AUTO_JSON *props = NULL;
    ask(llm, "/../props", NULL, &props, NULL);
    read_entry(llm, props);
    state_tokens(llm, "context_tokens",
                 json_get_int(json_get(props, "default_generation_settings"), "n_ctx", 0));
    const cJSON *caps = json_get(props, "chat_template_caps");
    if (!json_get_bool(caps, "supports_tools", true) ||
        !json_get_bool(caps, "supports_tool_calls", true))
        llm->quirks |= LLM_QUIRK_NO_TOOLS;
}

/* LM Studio loads a model with far less than its largest window. */
static void ask_lm_studio(struct llm *llm)
{
    AUTO_JSON *answer = NULL;
    ask(llm, "/../api/v1/models", NULL, &answer, NULL);
    for (const cJSON *model = json_first(answer, "models"); model; model = model->next) {
        const cJSON *loaded = find_model(json_get(model, "loaded_instances"), "id", llm->model);
        if (!loaded && json_is(model, "key", llm->model))
            loaded = json_first(model, "loaded_instances");
        if (!loaded)
            continue;
        read_entry(llm, model);
        read_entry(llm, json_get(loaded, "config"));
    }
}

static void ask_litellm(struct llm *llm)
{
    AUTO_JSON *answer = NULL;
    ask(llm, "/model/info", NULL, &answer, NULL);
    read_entry(llm, find_model(json_get(answer, "data"), "model_name", llm->model));
}

static const cJSON *find_ollama_model(const struct llm *llm, const cJSON *answer)
{
    AUTO_FREE char *tagged = xasprintf("%s:latest", llm->model);
    const cJSON *list = json_get(answer, "models");
    return find_model(list, "name", llm->model) ?: find_model(list, "name", tagged);
}

/* 0 unless the model is loaded. */
static int64_t ask_ollama_window(struct llm *llm, const char *path)
{
    AUTO_JSON *running = NULL;
    ask(llm, path, NULL, &running, NULL);
    return json_get_int(find_ollama_model(llm, running), "context_length", 0);
}

static int probe_compatible(struct llm *llm, struct error *err)
{
    AUTO_JSON *answer = NULL;
    AUTO_ERROR cause = {0};
    long status = ask_when_ready(llm, "/models", &answer, &cause);
    if (!status)
        error_record_hint(&cause, "start the server, or correct the base URL");
    if (status < 0 || (!status && !llm->model))
        return error_move(err, &cause);
    const cJSON *list = cJSON_IsArray(answer) ? answer : json_get(answer, "data");
    const cJSON *first = list && cJSON_IsArray(list) ? list->child : NULL;
    if (!first)
        return 0;

    const char *usual = llm_models_default(&llm->models, llm->provider.name);
    const cJSON *entry = find_model(list, "id", llm->model ?: usual ?: "");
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
    read_entry(llm, entry);
    llm->info.continues_replies =
        llm->provider.format == &llm_openai &&
        (json_is(entry, "owned_by", "llamacpp") || json_is(entry, "owned_by", "vllm"));
    if (json_is(entry, "owned_by", "llamacpp"))
        ask_llama_cpp(llm);
    /* Ollama's copy of this API cannot be told the window, and cuts a prompt without a word. */
    if (json_is(entry, "owned_by", "library"))
        state_tokens(llm, "context_tokens", ask_ollama_window(llm, "/../api/ps"));
    bool is_known = llm_find_service(llm->known, &llm->endpoint, "key");
    if (!is_known && (!stated_window(llm) || json_is(entry, "owned_by", "organization_owner")))
        ask_lm_studio(llm);
    if (!is_known && !llm->info.continues_replies && !json_get(llm->models.stated, "price"))
        ask_litellm(llm);
    return 0;
}

/* The size that the user set: for this model, for the server, or where it was loaded. */
static int64_t chosen_ollama_window(struct llm *llm, const cJSON *shown)
{
    const char *saved = strstr(json_get_string(shown, "parameters") ?: "", "num_ctx ");
    const char *set = saved ? saved + strlen("num_ctx ") : text_env("OLLAMA_CONTEXT_LENGTH");
    int64_t window = set ? strtoll(set + strspn(set, " \"'"), NULL, 10) : 0;
    if (window >= LLM_WINDOW_MIN)
        return window;
    window = ask_ollama_window(llm, "/api/ps");
    return window > OLLAMA_UNSET_WINDOW ? window : OLLAMA_WINDOW;
}

static int64_t read_ollama_model(struct llm *llm, const cJSON *listed, const cJSON *shown)
{
    const cJSON *info = json_get(shown, "model_info");
    AUTO_FREE char *key =
        xasprintf("%s.context_length", json_get_string(info, "general.architecture") ?: "");
    int64_t largest = json_get_int(info, key, 0);
    bool hosted = json_get(shown, "remote_host") || json_get(listed, "remote_host") ||
                  text_ends_with(llm->model, ":cloud") || text_ends_with(llm->model, "-cloud") ||
                  llm_find_service(llm->known, &llm->endpoint, "key");
    state_tokens(llm, "context_tokens", hosted ? largest : chosen_ollama_window(llm, shown));
    state_pictures(llm, json_lists(shown, "capabilities", "vision"));
    llm->info.continues_replies = !hosted;
    if (json_first(shown, "capabilities") && !json_lists(shown, "capabilities", "tools"))
        llm->quirks |= LLM_QUIRK_NO_TOOLS;
    return largest;
}

static int probe_ollama(struct llm *llm, int64_t *largest, struct error *err)
{
    AUTO_JSON *tags = NULL;
    if (!ask(llm, "/api/tags", NULL, &tags, err))
        return error_hint(err, "start it with: ollama serve");
    AUTO_JSON *question = cJSON_CreateObject();
    json_add_string(question, "model", llm->model);
    AUTO_BUF body = {0};
    json_print(&body, question);
    AUTO_JSON *shown = NULL;
    const cJSON *list = json_get(tags, "models"), *listed = find_ollama_model(llm, tags);
    if (list && ask(llm, "/api/show", &body, &shown, NULL) == 404 && !listed) {
        AUTO_FREE char *names = model_names(llm, list, "name");
        error_record(err, 0, true, "the Ollama at %s has no model %s", llm->endpoint.shown,
                     llm->model);
        return error_hint(err,
                          "fetch it with: ollama pull %s\nor choose one that it has with "
                          "--model: %s",
                          llm->model, names);
    }
    *largest = read_ollama_model(llm, listed, shown);
    return 0;
}

/* A gateway may have only the list of its models. */
static void read_listed(struct llm *llm)
{
    AUTO_FREE char *path = path_parent(json_get_string(llm->provider.facts, "model_path"));
    AUTO_FREE char *name = xasprintf("models/%s", llm->model);
    AUTO_JSON *answer = NULL;
    ask(llm, path, NULL, &answer, NULL);
    read_entry(llm, find_model(json_get(answer, "data"), "id", llm->model)
                        ?: find_model(json_get(answer, "models"), "name", name));
}

/* A name that the vendor does not know may be meant for another server, which the prompt must
 * reach instead. */
static int probe_model(struct llm *llm, struct error *err)
{
    AUTO_FREE char *path = llm_endpoint_fill(json_get_string(llm->provider.facts, "model_path"),
                                             text_after(llm->model, "models/") ?: llm->model);
    AUTO_JSON *entry = NULL;
    long status = ask(llm, path, NULL, &entry, NULL);
    if (status == 200)
        read_entry(llm, entry);
    if (status == 404 && !llm->own_server)
        read_listed(llm);
    if (status != 404 || !llm->own_server)
        return 0;
    error_usage(err, "%s has no model %s", llm->endpoint.host, llm->model);
    return error_hint(err, "check the name, or say who serves it with --provider or --base-url");
}

int llm_probe(struct llm *llm, int64_t *largest, struct error *err)
{
    const struct llm_format *format = llm->provider.format;
    /* Azure lists the models that could be deployed, not the deployments. */
    bool lists = json_get(llm->provider.facts, "model_path") &&
                 !strstr(llm->endpoint.path, "/openai/deployments/");
    bool compatible = (format == &llm_openai || format == &llm_responses) && !llm->own_server;
    if (lists && compatible && probe_compatible(llm, err) < 0)
        return -1;
    if (!llm->model)
        llm->model = xstrdup_or_null(llm_models_default(&llm->models, llm->provider.name));
    if (!llm->model)
        return error_usage(err, "%s has no default model; name one with --model",
                           llm->provider.name);
    if (format == &llm_ollama)
        return probe_ollama(llm, largest, err);
    if (lists && !compatible && !(llm->own_server && llm_models_lists(&llm->models, llm->model)) &&
        probe_model(llm, err) < 0)
        return -1;
    *largest = stated_window(llm);
    return 0;
}

int llm_check_reachable(struct llm *llm, struct error *err)
{
    AUTO_JSON *answer = NULL;
    if (llm->reached || ask(llm, "/", NULL, &answer, err))
        return 0;
    return error_hint(err, "start the server, or correct the base URL");
}
