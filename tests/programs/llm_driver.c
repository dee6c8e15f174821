/* Drives src/agent/llm for the conformance tests, with no jail and no agent in the way. Each line
 * on stdin is a JSON object that names one operation; what happens is printed as JSON Lines. */
#include "agent/llm/llm.h"
#include "common/base/clock.h"
#include "common/base/text.h"

#include <stdio.h>
#include <unistd.h>

struct driver {
    struct llm *llm;
    struct llm_chat *chat;
    struct llm_journal journal;
    int64_t cancel_after; /* this many calls of the listener, or -1 */
    bool cancel_on_retry;
};

static cJSON *new_event(const char *type)
{
    cJSON *event = cJSON_CreateObject();
    json_add_string(event, "type", type);
    return event;
}

static void emit(cJSON *event)
{
    if (json_write_line(STDOUT_FILENO, event) < 0)
        exit(EXIT_FAILURE);
    cJSON_Delete(event);
}

static cJSON *heard(struct driver *driver, const char *type, const char *text, size_t len)
{
    driver->cancel_after -= driver->cancel_after > 0;
    cJSON *event = new_event(type);
    json_add_bytes(event, "text", text, len);
    return event;
}

static void on_entry(void *data, const char *line, size_t len)
{
    emit(heard(data, "entry", line, len));
}

static void on_text(void *data, const char *text, size_t len)
{
    emit(heard(data, "text", text, len));
}

static void on_reasoning(void *data, const char *text, size_t len)
{
    emit(heard(data, "reasoning", text, len));
}

static void on_warning(void *data, const char *text)
{
    emit(heard(data, "warning", text, strlen(text)));
}

static void on_retry(void *data, const char *why, int64_t wait_ms)
{
    struct driver *driver = data;
    driver->cancel_after = driver->cancel_on_retry ? 0 : driver->cancel_after;
    cJSON *event = heard(driver, "retry", why, strlen(why));
    json_add_int(event, "wait_ms", wait_ms);
    emit(event);
}

static bool is_cancelled(void *data)
{
    const struct driver *driver = data;
    return driver->cancel_after == 0;
}

static struct llm_settings settings_from(const cJSON *given)
{
    return (struct llm_settings){
        .provider = json_get_string(given, "provider"),
        .model = json_get_string(given, "model"),
        .base_url = json_get_string(given, "base_url"),
        .effort = json_get_string(given, "effort"),
        .temperature = json_get_string(given, "temperature"),
        .context_tokens = json_get_int(given, "context_tokens", 0),
        .reply_tokens = json_get_int(given, "reply_tokens", 0),
        .idle_timeout_ms = json_get_int(given, "idle_timeout_ms", 0),
        .headers = json_get(given, "headers"),
        .tries = json_get_int(given, "tries", 0),
    };
}

static int do_open(struct driver *driver, const cJSON *given, struct error *err)
{
    const struct llm_settings fallback = settings_from(json_get(given, "fallback"));
    struct llm_settings settings = settings_from(given);
    settings.fallback = &fallback;
    if (llm_open(&settings, &driver->llm, err) < 0)
        return -1;
    const struct llm_info *info = llm_info(driver->llm);
    cJSON *event = new_event("info");
    json_add_string(event, "provider", info->provider);
    json_add_string(event, "model", info->model);
    json_add_string(event, "base_url", info->base_url);
    json_add_string(event, "reason", info->reason);
    json_add_int(event, "context_tokens", info->context_tokens);
    json_add_int(event, "reply_tokens", info->reply_tokens);
    json_add_bool(event, "context_guessed", info->context_guessed);
    json_add_bool(event, "priced", info->priced);
    emit(event);
    return 0;
}

static int do_start(struct driver *driver, const cJSON *given, struct error *err)
{
    (void)err;
    AUTO_FREE struct llm_tool *tools = NULL;
    size_t count = 0;
    const cJSON *list = json_get(given, "tools");
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, list)
        *PUSH(tools, count) = (struct llm_tool){tool->string, "A tool.", tool};
    llm_chat_free(driver->chat);
    driver->chat =
        llm_chat_new(driver->llm, json_get_string(given, "system"), tools, count, &driver->journal);
    return 0;
}

static int do_restore(struct driver *driver, const cJSON *given, struct error *err)
{
    return llm_chat_restore(driver->llm, &driver->chat, given, &driver->journal, err);
}

static int do_user(struct driver *driver, const cJSON *given, struct error *err)
{
    (void)err;
    AUTO_FREE char *text = text_unescape_path(cJSON_GetStringValue(given));
    llm_chat_add_user(driver->chat, text);
    return 0;
}

static int do_result(struct driver *driver, const cJSON *given, struct error *err)
{
    (void)err;
    llm_chat_add_result(driver->chat, json_get_string(given, "text"),
                        json_get_bool(given, "failed", false));
    return 0;
}

static int do_picture(struct driver *driver, const cJSON *given, struct error *err)
{
    (void)err;
    llm_chat_add_picture(driver->chat, "a.png", "image/png", cJSON_GetStringValue(given));
    return 0;
}

static void emit_reply(const struct driver *driver, const struct llm_reply *reply)
{
    static const char *const ends[] = {"complete", "cut_off", "overflow",
                                       "refused",  "empty",   "cancelled"};
    cJSON *event = new_event("reply");
    json_add_string(event, "end", ends[reply->end]);
    json_add_string(event, "text", reply->text);
    json_add_string(event, "detail", reply->detail);
    cJSON *calls = json_add(event, "calls", cJSON_CreateArray());
    for (size_t i = 0; i < reply->call_count; i++) {
        const struct llm_call *from = &reply->calls[i];
        cJSON *call = json_add(calls, NULL, cJSON_CreateObject());
        json_add_string(call, "name", from->name);
        if (from->arguments)
            json_add(call, "arguments", cJSON_Duplicate(from->arguments, true));
        else
            json_add_string(call, "problem", from->problem);
    }
    json_add_int(event, "input", reply->usage.input_tokens);
    json_add_int(event, "cached", reply->usage.cached_tokens);
    json_add_int(event, "output", reply->usage.output_tokens);
    json_add(event, "cost", cJSON_CreateNumber(reply->usage.cost_usd));
    json_add_int(event, "estimated", reply->estimated_tokens);
    json_add_int(event, "tokens", driver->chat ? llm_chat_tokens(driver->chat) : 0);
    json_add_int(event, "window", llm_info(driver->llm)->context_tokens);
    emit(event);
}

static int do_send(struct driver *driver, const cJSON *given, struct error *err)
{
    const struct llm_listener listener = {
        .text = on_text,
        .reasoning = on_reasoning,
        .retry = on_retry,
        .warning = on_warning,
        .cancelled = is_cancelled,
        .deadline = clock_deadline(json_get_int(given, "timeout_ms", 0)),
        .data = driver,
    };
    driver->cancel_after = json_get_int(given, "cancel_after", -1);
    driver->cancel_on_retry = json_get_bool(given, "cancel_on_retry", false);
    AUTO_REPLY reply = {0};
    if (llm_chat_send(driver->chat, &listener, &reply, err) < 0)
        return -1;
    emit_reply(driver, &reply);
    return 0;
}

static int do_sample(struct driver *driver, const cJSON *given, struct error *err)
{
    const struct llm_sample sample = {
        .user = json_get_string(given, "user"),
        .start = json_get_string(given, "start"),
        .stops = (const char *const[]){json_get_string(given, "stop"), NULL},
        .reply_tokens = json_get_int(given, "reply_tokens", 0),
    };
    AUTO_REPLY reply = {0};
    if (llm_sample(driver->llm, &sample, NULL, &reply, err) < 0)
        return -1;
    emit_reply(driver, &reply);
    return 0;
}

static int run(struct driver *driver, const char *line, struct error *err)
{
    static const struct {
        const char *name;
        int (*run)(struct driver *, const cJSON *, struct error *);
    } operations[] = {{"open", do_open},     {"start", do_start},    {"restore", do_restore},
                      {"user", do_user},     {"result", do_result},  {"send", do_send},
                      {"sample", do_sample}, {"picture", do_picture}};
    AUTO_JSON *operation = NULL;
    if (json_parse(line, strlen(line), 0, &operation, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        if (json_get(operation, operations[i].name))
            return operations[i].run(driver, json_get(operation, operations[i].name), err);
    return error_set(err, "unknown operation");
}

int main(void)
{
    struct driver driver = {.journal = {on_entry, &driver}};
    AUTO_FREE char *line = NULL;
    AUTO_ERROR err = {0};
    size_t size = 0;
    while (!err.message && getline(&line, &size, stdin) > 0)
        (void)run(&driver, line, &err);
    if (err.message) {
        cJSON *event = new_event("error");
        json_add_string(event, "message", err.message);
        json_add_string(event, "hint", err.hint ? err.hint : "");
        json_add_bool(event, "usage", err.usage);
        emit(event);
    }
    llm_chat_free(driver.chat);
    llm_close(driver.llm);
    return 0;
}
