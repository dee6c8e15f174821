/* Anthropic Messages. A thinking block's signature covers all that came before it, so blocks are
 * replayed whole and in order, even those with no text. */
#include "agent/llm/formats/format.h"
#include "common/base/text.h"

static const struct llm_stop_name STOPS[] = {
    {"max_tokens", LLM_STOP_LENGTH},
    {"model_context_window_exceeded", LLM_STOP_WINDOW},
    {"refusal", LLM_STOP_REFUSED},
    {"pause_turn", LLM_STOP_NONE},
    {"schema_enforcement_failed", LLM_STOP_NONE},

    {NULL, LLM_STOP_WHOLE},
};

enum { LEAST_BUDGET = 1024 };

static void add_thinking(const struct llm_request *request, cJSON *body)
{
    bool budgeted = request->quirks & LLM_QUIRK_THINKING_BUDGET;
    if (budgeted ? !request->effort || llm_wire_budget(request) < LEAST_BUDGET
                 : !request->effort && !request->summarised)
        return;
    cJSON *thinking = json_add_object(body, "thinking");
    if (budgeted) {
        json_add_string(thinking, "type", "enabled");
        json_add_int(thinking, "budget_tokens", llm_wire_budget(request));
    } else if (request->effort && streq(request->effort, "none")) {
        json_add_string(thinking, "type", "disabled");
    } else {
        json_add_string(thinking, "type", "adaptive");
        /* Newer models write their notes between calls as thinking, and leave it blank unasked. */
        if (request->summarised)
            json_add_string(thinking, "display", "summarized");
        if (request->effort)
            json_add_string(json_add_object(body, "output_config"), "effort", request->effort);
    }
}

static void options(const struct llm_request *request, cJSON *body)
{
    json_add_string(body, "model", request->model);
    json_add_bool(body, "stream", true);
    json_add_int(body, "max_tokens", request->reply_tokens);
    add_thinking(request, body);
    llm_wire_temperature(request, body);
}

static void begin(cJSON *body, const char *system, const cJSON *tools, bool marked)
{
    cJSON *list = tools ? json_add_array(body, "tools") : NULL;
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, tools)
        llm_wire_tool(list, NULL, tool, "input_schema");
    if (*system) {
        cJSON *block = llm_wire_text(json_add_array(body, "system"), system);
        if (marked)
            llm_wire_mark(block);
    }
    json_add_array(body, "messages");
}

static void add_user(cJSON *messages, const struct llm_user_side *side)
{
    cJSON *blocks = json_add_array(llm_wire_message(messages, "user", NULL), "content");
    for (size_t i = 0; i < side->result_count; i++) {
        cJSON *block = json_add_object(blocks, NULL);
        json_add_string(block, "type", "tool_result");
        json_add_string(block, "tool_use_id", side->results[i].id);
        json_add_string(block, "content", side->results[i].text);
        if (side->results[i].failed)
            json_add_bool(block, "is_error", true);
    }
    for (size_t i = 0; i < side->picture_count; i++) {
        cJSON *block = json_add_object(blocks, NULL);
        json_add_string(block, "type", "image");
        cJSON *source = json_add_object(block, "source");
        json_add_string(source, "type", "base64");
        json_add_string(source, "media_type", side->pictures[i].type);
        json_add_string(source, "data", side->pictures[i].base64);
    }
    if (side->text)
        llm_wire_text(blocks, side->text);
}

/* A block's first form has the same members as its deltas. */
static void take_delta(struct llm_turn *turn, struct llm_part *part, const cJSON *delta)
{
    const char *text = json_get_string(delta, "text");
    const char *thinking = json_get_string(delta, "thinking");
    llm_turn_append(turn, &turn->text, text);
    llm_turn_append(turn, &turn->reasoning, thinking);
    llm_turn_append(turn, &part->body, text ? text : thinking);
    llm_turn_append(turn, &part->signature, json_get_string(delta, "signature"));

    const char *fragment = json_get_string(delta, "partial_json");
    if (fragment && *fragment && part->is_call) {
        /* The input in the block's first form only stands in for these fragments. */
        if (json_get(part->item, "input"))
            buf_truncate(&part->body, 0);
        cJSON_DeleteItemFromObjectCaseSensitive(part->item, "input");
        llm_turn_append(turn, &part->body, fragment);
    }
}

static void take_block(struct llm_turn *turn, int64_t index, const cJSON *block)
{
    struct llm_part *part = llm_turn_add_part(turn, index, block);
    if (json_is(block, "type", "tool_use"))
        llm_turn_set_call(turn, part, json_get_string(block, "id"), json_get_string(block, "name"),
                          json_get(block, "input"));
    take_delta(turn, part, block);
}

static int64_t known(int64_t count)
{
    return count > 0 ? count : 0;
}

/* A later count replaces an earlier one, and "input_tokens" leaves out both kinds of cached. */
static void take_usage(struct llm_counts *counts, const cJSON *usage)
{
    int64_t fresh = counts->input - known(counts->cache_read) - known(counts->cache_write);
    llm_turn_count(&fresh, usage, "input_tokens");
    llm_turn_count(&counts->cache_read, usage, "cache_read_input_tokens");
    llm_turn_count(&counts->cache_write, usage, "cache_creation_input_tokens");
    llm_turn_count(&counts->output, usage, "output_tokens");
    if (fresh >= 0)
        counts->input = fresh + known(counts->cache_read) + known(counts->cache_write);
}

static void event(struct llm_turn *turn, const cJSON *event)
{
    int64_t index = json_get_int(event, "index", 0);
    const cJSON *delta = json_get(event, "delta");
    if (json_is(event, "type", "content_block_delta")) {
        struct llm_part *part = llm_turn_find_part(turn, index);
        if (part)
            take_delta(turn, part, delta);
        else
            llm_failure_set(&turn->failure, LLM_FAILURE_GARBLED, "a block has no start");
    } else if (json_is(event, "type", "content_block_start")) {
        take_block(turn, index, json_get(event, "content_block"));
    } else if (json_is(event, "type", "message_start")) {
        take_usage(&turn->counts, json_get(json_get(event, "message"), "usage"));
    } else if (json_is(event, "type", "message_delta")) {
        take_usage(&turn->counts, json_get(event, "usage"));
        llm_turn_cost(turn, json_get(event, "usage"));
        llm_turn_stop(turn, json_get_string(delta, "stop_reason"), STOPS);
    } else if (json_is(event, "type", "message_stop")) {
        turn->ended = true;
    } else if (json_is(event, "type", "message")) {
        for (const cJSON *block = json_first(event, "content"); block; block = block->next)
            take_block(turn, index++, block);
        take_usage(&turn->counts, json_get(event, "usage"));
        llm_turn_stop(turn, json_get_string(event, "stop_reason"), STOPS);
    }
}

static void finish(struct llm_turn *turn, cJSON *messages)
{
    cJSON *blocks = json_add_array(llm_wire_message(messages, "assistant", NULL), "content");
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        const char *body = buf_str(&part->body);
        if (part->is_call) {
            json_set(part->item, "id", cJSON_CreateString(part->id));
            json_set(part->item, "name", cJSON_CreateString(part->name));
            json_set(part->item, "input", cJSON_CreateRaw(body));
        } else if (json_is(part->item, "type", "thinking")) {
            json_set(part->item, "thinking", cJSON_CreateString(body));
            json_set(part->item, "signature", cJSON_CreateString(buf_str(&part->signature)));
        } else if (json_is(part->item, "type", "text")) {
            /* The API writes blank text blocks, but does not take them back. */
            if (strspn(body, " \t\r\n") == part->body.len)
                continue;
            json_set(part->item, "text", cJSON_CreateString(body));
        }
        json_add(blocks, NULL, TAKE(part->item));
    }
}

const struct llm_format llm_anthropic = {
    .name = "anthropic",
    .path = "/v1/messages",
    .header = "anthropic-version: 2023-06-01",
    .cache_marks = LLM_MARKS_ALWAYS,
    .options = options,
    .begin = begin,
    .add_user = add_user,
    .event = event,
    .finish = finish,
};
