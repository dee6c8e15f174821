/* OpenAI Responses, without stored state: every request carries the whole history. */
#include "agent/llm/formats/format.h"
#include "common/base/text.h"

static const struct llm_stop_name STOPS[] = {
    {"completed", LLM_STOP_WHOLE},
    {"content_filter", LLM_STOP_REFUSED},
    {"cancelled", LLM_STOP_NONE},
    {NULL, LLM_STOP_LENGTH},
};

static void options(const struct llm_request *request, cJSON *body)
{
    json_add_string(body, "model", request->model);
    json_add_bool(body, "stream", true);
    json_add_bool(body, "store", false);
    json_add_string(json_add_array(body, "include"), NULL, "reasoning.encrypted_content");
    json_add_int(body, "max_output_tokens", request->reply_tokens);
    json_add_string(body, "prompt_cache_key", request->chat_id);
    cJSON *reasoning =
        request->effort || request->summarised ? json_add_object(body, "reasoning") : NULL;
    if (request->effort)
        json_add_string(reasoning, "effort", request->effort);
    if (request->summarised)
        json_add_string(reasoning, "summary", "auto");
    llm_wire_temperature(request, body);
}

static void begin(cJSON *body, const char *system, const cJSON *tools, bool marked)
{
    (void)marked;
    if (*system)
        json_add_string(body, "instructions", system);
    cJSON *list = tools ? json_add_array(body, "tools") : NULL;
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, tools) {
        cJSON *entry = llm_wire_tool(list, NULL, tool, "parameters");
        json_add_string(entry, "type", "function");
        /* Strict mode would make every optional argument required. */
        json_add_bool(entry, "strict", false);
    }
    json_add_array(body, "input");
}

static void add_user(cJSON *input, const struct llm_user_side *side)
{
    for (size_t i = 0; i < side->result_count; i++) {
        cJSON *item = json_add_object(input, NULL);
        json_add_string(item, "type", "function_call_output");
        json_add_string(item, "call_id", side->results[i].id);
        json_add_string(item, "output", side->results[i].text);
    }
    if (!side->picture_count) {
        if (side->text)
            llm_wire_message(input, "user", side->text);
        return;
    }
    cJSON *blocks = json_add_array(llm_wire_message(input, "user", NULL), "content");
    for (size_t i = 0; i < side->picture_count; i++) {
        cJSON *block = json_add_object(blocks, NULL);
        json_add_string(block, "type", "input_image");
        json_add_string(block, "detail", "auto");
        llm_wire_picture(block, "image_url", &side->pictures[i]);
    }
    json_set(llm_wire_text(blocks, side->text), "type", cJSON_CreateString("input_text"));
}

static void take_item(struct llm_turn *turn, const cJSON *item)
{
    if (!cJSON_IsObject(item))
        return;
    struct llm_part *part = llm_turn_add_part(turn, -1, item);
    if (json_is(item, "type", "function_call"))
        llm_turn_set_call(turn, part, json_get_string(item, "call_id"),
                          json_get_string(item, "name"), json_get(item, "arguments"));
    if (!json_is(item, "type", "message"))
        return;

    bool streamed = json_get(turn->extra, "streamed");
    cJSON_DeleteItemFromObjectCaseSensitive(turn->extra, "streamed");
    for (const cJSON *block = json_first(item, "content"); block; block = block->next) {
        if (!streamed)
            llm_turn_append(turn, &turn->text, json_get_string(block, "text"));
        if (json_is(block, "type", "refusal")) {
            llm_turn_append(turn, &turn->text, json_get_string(block, "refusal"));
            json_set(turn->extra, "refusal", cJSON_CreateTrue());
        }
    }
}

static void take_response(struct llm_turn *turn, const cJSON *response, const char *status)
{
    const cJSON *usage = json_get(response, "usage");
    const cJSON *details = json_get(usage, "input_tokens_details");
    llm_turn_count(&turn->counts.input, usage, "input_tokens");
    llm_turn_count(&turn->counts.output, usage, "output_tokens");
    llm_turn_count(&turn->counts.cache_read, details, "cached_tokens");
    llm_turn_count(&turn->counts.cache_write, details, "cache_write_tokens");
    llm_turn_cost(turn, usage);
    turn->ended = true;
    if (json_get_string(response, "status"))
        status = json_get_string(response, "status");
    if (streq(status, "failed")) {
        llm_turn_fail(turn, json_get(response, "error"));
        return;
    }
    if (!turn->part_count)
        for (const cJSON *item = json_first(response, "output"); item; item = item->next)
            take_item(turn, item);
    const char *reason = json_get_string(json_get(response, "incomplete_details"), "reason");
    llm_turn_stop(turn, reason && *reason ? reason : status, STOPS);
    if (json_get(turn->extra, "refusal"))
        turn->stop = LLM_STOP_REFUSED;
}

static void event(struct llm_turn *turn, const cJSON *event)
{
    const char *type = json_get_string(event, "type");
    type = type ? text_after(type, "response.") : NULL;
    const char *delta = json_get_string(event, "delta");
    if (!type) {
        if (json_is(event, "object", "response"))
            take_response(turn, event, "completed");
    } else if (streq(type, "output_text.delta")) {
        llm_turn_append(turn, &turn->text, delta);
        if (!json_get(turn->extra, "streamed"))
            json_add_bool(turn->extra, "streamed", true);
    } else if (streq(type, "reasoning_summary_text.delta") || streq(type, "reasoning_text.delta")) {
        llm_turn_append(turn, &turn->reasoning, delta);
    } else if (streq(type, "output_item.done")) {
        /* The copy in output_item.added may hold only part of the encrypted reasoning. */
        take_item(turn, json_get(event, "item"));
    } else if (streq(type, "completed") || streq(type, "incomplete") || streq(type, "failed")) {
        take_response(turn, json_get(event, "response"), type);
    }
}

static void finish(struct llm_turn *turn, cJSON *input)
{
    /* A copy of the API may stream text that it never gives as an item. */
    bool has_message = false;
    for (size_t i = 0; i < turn->part_count; i++)
        has_message |= json_is(turn->parts[i].item, "type", "message");
    if (turn->text.len && !has_message)
        llm_wire_message(input, "assistant", turn->text.data);
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        cJSON *item = json_add(input, NULL, TAKE(part->item));
        if (part->is_call) {
            json_set(item, "call_id", cJSON_CreateString(part->id));
            json_set(item, "name", cJSON_CreateString(part->name));
            json_set(item, "arguments", cJSON_CreateString(buf_str(&part->body)));
        }
    }
}

const struct llm_format llm_responses = {
    .name = "responses",
    .path = "/responses",
    .options = options,
    .begin = begin,
    .add_user = add_user,
    .event = event,
    .finish = finish,
};
