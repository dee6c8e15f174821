/* Ollama's own /api/chat. Unlike its copy of Chat Completions, it can be told the window. */
#include "agent/llm/formats/format.h"
#include "common/base/text.h"

static const struct llm_stop_name STOPS[] = {
    {"length", LLM_STOP_LENGTH},
    {"load", LLM_STOP_NONE},
    {"unload", LLM_STOP_NONE},
    {NULL, LLM_STOP_WHOLE},
};

static void options(const struct llm_request *request, cJSON *body)
{
    json_add_string(body, "model", request->model);
    json_add_bool(body, "stream", true);
    /* Otherwise the server drops the oldest messages, the task first, and says nothing. */
    json_add_bool(body, "truncate", false);
    json_add_bool(body, "shift", false);
    if (request->started || (request->effort && streq(request->effort, "none")))
        json_add_bool(body, "think", false);
    else if (request->effort && request->quirks & LLM_QUIRK_THINKING_BUDGET)
        json_add_bool(body, "think", true);
    else if (request->effort)
        json_add_string(body, "think", request->effort);
    cJSON *options = json_add_object(body, "options");
    json_add_int(options, "num_ctx", request->context_tokens);
    json_add_int(options, "num_predict", request->reply_tokens);
    llm_wire_sampling(request, options);
}

static void add_user(cJSON *messages, const struct llm_user_side *side)
{
    for (size_t i = 0; i < side->result_count; i++) {
        cJSON *message = llm_wire_message(messages, "tool", side->results[i].text);
        json_add_string(message, "tool_name", side->results[i].name);
        if (!side->results[i].id_invented)
            json_add_string(message, "tool_call_id", side->results[i].id);
    }
    cJSON *message = side->text ? llm_wire_message(messages, "user", side->text) : NULL;
    cJSON *images = side->picture_count ? json_add_array(message, "images") : NULL;
    for (size_t i = 0; i < side->picture_count; i++)
        json_add_string(images, NULL, side->pictures[i].base64);
}

static void event(struct llm_turn *turn, const cJSON *chunk)
{
    const cJSON *message = json_get(chunk, "message");
    llm_turn_append(turn, &turn->text, json_get_string(message, "content"));
    llm_turn_append(turn, &turn->reasoning, json_get_string(message, "thinking"));
    for (const cJSON *call = json_first(message, "tool_calls"); call; call = call->next) {
        const cJSON *function = json_get(call, "function");
        if (cJSON_IsObject(function))
            llm_turn_set_call(turn, llm_turn_add_part(turn, -1, call), json_get_string(call, "id"),
                              json_get_string(function, "name"), json_get(function, "arguments"));
    }
    if (!json_get_bool(chunk, "done", false))
        return;
    const char *reason = json_get_string(chunk, "done_reason");
    llm_turn_stop(turn, reason && *reason ? reason : "stop", STOPS);
    llm_turn_count(&turn->counts.input, chunk, "prompt_eval_count");
    llm_turn_count(&turn->counts.output, chunk, "eval_count");
    turn->ended = true;
}

static void finish(struct llm_turn *turn, cJSON *messages)
{
    cJSON *message = llm_wire_message(messages, "assistant", buf_str(&turn->text));
    if (turn->reasoning.len)
        json_add_string(message, "thinking", turn->reasoning.data);
    cJSON *calls = turn->part_count ? json_add_array(message, "tool_calls") : NULL;
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        cJSON *call = json_add(calls, NULL, TAKE(part->item));
        cJSON *function = cJSON_GetObjectItemCaseSensitive(call, "function");
        json_set(function, "name", cJSON_CreateString(part->name));
        json_set(function, "arguments", cJSON_CreateRaw(buf_str(&part->body)));
    }
}

const struct llm_format llm_ollama = {
    .name = "ollama",
    .path = "/api/chat",
    .lines = true,
    .options = options,
    .begin = llm_wire_chat_begin,
    .add_user = add_user,
    .event = event,
    .finish = finish,
    .optional_ids = true,
};
