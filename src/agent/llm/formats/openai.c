/* OpenAI Chat Completions, and the many servers that copy it more or less. */
#include "agent/llm/formats/format.h"
#include "common/base/text.h"

static const struct llm_stop_name STOPS[] = {
    {"length", LLM_STOP_LENGTH},
    {"max_tokens", LLM_STOP_LENGTH},
    {"model_length", LLM_STOP_WINDOW},
    {"content_filter", LLM_STOP_REFUSED},
    {"error", LLM_STOP_NONE},
    {"abort", LLM_STOP_NONE},
    {"insufficient_system_resource", LLM_STOP_NONE},
    {NULL, LLM_STOP_WHOLE},
};

static const char *const REASONING_KEYS[] = {"reasoning_content", "reasoning"};

static void options(const struct llm_request *request, cJSON *body)
{
    json_add_string(body, "model", request->model);
    json_add_bool(body, "stream", true);
    if (!(request->quirks & LLM_QUIRK_NO_STREAM_OPTIONS))
        json_add_bool(json_add_object(body, "stream_options"), "include_usage", true);
    /* A copy that does not know the newer name ignores it, and then no cap holds. */
    bool newer = request->own_server || (request->quirks & LLM_QUIRK_COMPLETION_TOKENS);
    json_add_int(body, newer ? "max_completion_tokens" : "max_tokens", request->reply_tokens);
    if (request->own_server)
        json_add_string(body, "prompt_cache_key", request->chat_id);
    if (request->effort)
        json_add_string(body, "reasoning_effort", request->effort);
    llm_wire_sampling(request, body);
    if (request->started) {
        json_add_bool(body, "continue_final_message", true);
        json_add_bool(body, "add_generation_prompt", false);
    }
}

static void add_user(cJSON *messages, const struct llm_user_side *side)
{
    for (size_t i = 0; i < side->result_count; i++) {
        cJSON *message = llm_wire_message(messages, "tool", NULL);
        json_add_string(message, "tool_call_id", side->results[i].id);
        if (side->markable)
            llm_wire_text(json_add_array(message, "content"), side->results[i].text);
        else
            json_add_string(message, "content", side->results[i].text);
    }
    bool plain = !side->markable && !side->picture_count;
    cJSON *message =
        side->text ? llm_wire_message(messages, "user", plain ? side->text : NULL) : NULL;
    if (!message || plain)
        return;
    cJSON *blocks = json_add_array(message, "content");
    for (size_t i = 0; i < side->picture_count; i++) {
        cJSON *block = json_add_object(blocks, NULL);
        json_add_string(block, "type", "image_url");
        llm_wire_picture(json_add_object(block, "image_url"), "url", &side->pictures[i]);
    }
    llm_wire_text(blocks, side->text);
}

/* Servers leave out the index, give every call index 0, or repeat the id on every fragment. */
static struct llm_part *find_call(struct llm_turn *turn, const cJSON *delta)
{
    const char *id = json_get_string(delta, "id");
    const char *name = json_get_string(json_get(delta, "function"), "name");
    int64_t index = json_get_int(delta, "index", -1);
    struct llm_part *part = NULL;
    if (index >= 0)
        part = llm_turn_find_part(turn, index);
    else if (turn->part_count)
        part = &turn->parts[turn->part_count - 1];

    if (!part || (id && *id && part->id && !streq(id, part->id)))
        return NULL;
    /* Where ids do not tell calls apart, a name after whole arguments begins the next one, unless
     * it is only repeated with nothing more. */
    const cJSON *arguments = json_get(json_get(delta, "function"), "arguments");
    const char *more = cJSON_GetStringValue(arguments);
    bool adds = cJSON_IsObject(arguments) || (more && *more == '{');
    AUTO_JSON *whole = NULL;
    if (name && *name && part->name && (adds || !streq(name, part->name)) &&
        json_parse(buf_str(&part->body), part->body.len, JSON_LOSSY, &whole, NULL) == 0)
        return NULL;
    return part;
}

static void take_call(struct llm_turn *turn, const cJSON *delta)
{
    static const char *const known[] = {"index", "id", "type", "function"};
    struct llm_part *part = find_call(turn, delta);
    if (!part)
        part = llm_turn_add_part(turn, json_get_int(delta, "index", -1), NULL);
    const cJSON *function = json_get(delta, "function");
    llm_turn_set_call(turn, part, json_get_string(delta, "id"), json_get_string(function, "name"),
                      json_get(function, "arguments"));

    /* Gemini's signature travels in a member of its own. */
    const cJSON *member = NULL;
    cJSON_ArrayForEach(member, delta) {
        bool echo = member->string && !cJSON_IsNull(member);
        for (size_t i = 0; echo && i < ARRAY_LEN(known); i++)
            echo = !streq(member->string, known[i]);
        if (echo)
            json_set(part->item, member->string, llm_turn_copy(turn, member));
    }
}

/* OpenRouter streams each reasoning block in pieces, and wants it back whole and in order. */
static void take_detail(struct llm_turn *turn, const cJSON *detail)
{
    cJSON *details = cJSON_GetObjectItemCaseSensitive(turn->extra, "reasoning_details");
    if (!details)
        details = json_add_array(turn->extra, "reasoning_details");
    cJSON *last = details->child ? details->child->prev : NULL;
    const char *key = json_is(detail, "type", "reasoning.summary") ? "summary" : "text";
    const char *type = json_get_string(detail, "type");
    const char *before = json_get_string(last, key);
    const char *signature = json_get_string(last, "signature");
    if (!before || !type || !json_is(last, "type", type) || (signature && *signature) ||
        json_get_int(last, "index", 0) != json_get_int(detail, "index", 0)) {
        json_add(details, NULL, llm_turn_copy(turn, detail));
        return;
    }
    AUTO_BUF joined = {0};
    buf_add_str(&joined, before);
    llm_turn_append(turn, &joined, json_get_string(detail, key));
    json_set(last, key, cJSON_CreateString(buf_str(&joined)));
    if (json_get_string(detail, "signature"))
        json_set(last, "signature", llm_turn_copy(turn, json_get(detail, "signature")));
}

/* Mistral sends reasoning as blocks of the content, and wants it back so. */
static void take_block(struct llm_turn *turn, const cJSON *block)
{
    llm_turn_append(turn, &turn->text, json_get_string(block, "text"));
    if (!json_is(block, "type", "thinking"))
        return;
    for (const cJSON *piece = json_first(block, "thinking"); piece; piece = piece->next)
        llm_turn_append(turn, &turn->reasoning, json_get_string(piece, "text"));
    if (!json_get(turn->extra, "thinking") || json_get_string(block, "signature"))
        json_set(turn->extra, "thinking", llm_turn_copy(turn, block));
}

static void add_content(struct llm_turn *turn, cJSON *message)
{
    if (!json_get(turn->extra, "thinking")) {
        json_add_string(message, "content", turn->text.len ? turn->text.data : NULL);
        return;
    }
    cJSON *blocks = json_add_array(message, "content");
    cJSON *thinking = json_add_object(blocks, NULL);
    json_add_string(thinking, "type", "thinking");
    llm_wire_text(json_add_array(thinking, "thinking"), buf_str(&turn->reasoning));
    const char *signature = json_get_string(json_get(turn->extra, "thinking"), "signature");
    if (signature)
        json_add_string(thinking, "signature", signature);
    if (turn->text.len)
        llm_wire_text(blocks, turn->text.data);
}

static void take_delta(struct llm_turn *turn, const cJSON *delta)
{
    llm_turn_append(turn, &turn->text, json_get_string(delta, "content"));
    for (const cJSON *block = json_first(delta, "content"); block; block = block->next)
        take_block(turn, block);

    const char *refusal = json_get_string(delta, "refusal");
    if (refusal && *refusal) {
        llm_turn_append(turn, &turn->text, refusal);
        json_set(turn->extra, "refusal", cJSON_CreateTrue());
    }

    const char *reasoning = NULL;
    for (size_t i = 0; i < ARRAY_LEN(REASONING_KEYS); i++) {
        const char *text = json_get_string(delta, REASONING_KEYS[i]);
        if (text && !json_get(turn->extra, REASONING_KEYS[i]))
            json_add_bool(turn->extra, REASONING_KEYS[i], true);
        reasoning = text && *text ? text : reasoning;
    }
    llm_turn_append(turn, &turn->reasoning, reasoning);

    for (const cJSON *each = json_first(delta, "reasoning_details"); each; each = each->next)
        take_detail(turn, each);
    for (const cJSON *each = json_first(delta, "tool_calls"); each; each = each->next)
        take_call(turn, each);
}

static void take_usage(struct llm_counts *counts, const cJSON *usage)
{
    const cJSON *details = json_get(usage, "prompt_tokens_details");
    llm_turn_count(&counts->input, usage, "prompt_tokens");
    llm_turn_count(&counts->output, usage, "completion_tokens");
    llm_turn_count(&counts->cache_read, usage, "prompt_cache_hit_tokens");
    llm_turn_count(&counts->cache_read, details, "cached_tokens");
    llm_turn_count(&counts->cache_write, details, "cache_write_tokens");
    llm_turn_count(&counts->cache_write, usage, "cache_creation_input_tokens");
}

static void event(struct llm_turn *turn, const cJSON *chunk)
{
    const cJSON *choice = json_first(chunk, "choices");
    const cJSON *delta = json_get(choice, "delta");
    /* A server that cannot stream answers with one whole message. */
    take_delta(turn, delta ? delta : json_get(choice, "message"));
    llm_turn_count(&turn->counts.cache_read, json_get(chunk, "timings"), "cache_n");
    take_usage(&turn->counts, json_get(chunk, "usage"));
    llm_turn_cost(turn, json_get(chunk, "usage"));
    if (cJSON_IsObject(json_get(choice, "error")))
        llm_turn_fail(turn, json_get(choice, "error"));
    llm_turn_stop(turn, json_get_string(choice, "finish_reason"), STOPS);
    if (!delta && json_get(choice, "message") && !turn->stop)
        turn->stop = LLM_STOP_WHOLE;
    if (turn->stop && json_get(turn->extra, "refusal"))
        turn->stop = LLM_STOP_REFUSED;
}

static void finish(struct llm_turn *turn, cJSON *messages)
{
    cJSON *message = llm_wire_message(messages, "assistant", NULL);
    add_content(turn, message);
    for (size_t i = 0; i < ARRAY_LEN(REASONING_KEYS); i++)
        if (json_get(turn->extra, REASONING_KEYS[i]))
            json_add_string(message, REASONING_KEYS[i], buf_str(&turn->reasoning));
    if (json_get(turn->extra, "reasoning_details"))
        json_add_copy(message, "reasoning_details", json_get(turn->extra, "reasoning_details"));

    cJSON *calls = turn->part_count ? json_add_array(message, "tool_calls") : NULL;
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        cJSON *call = json_add(calls, NULL, TAKE(part->item));
        json_add_string(call, "id", part->id);
        json_add_string(call, "type", "function");
        cJSON *function = json_add_object(call, "function");
        /* A server that leaked its marker into the name would refuse it, or leak it again. */
        json_add_bytes(function, "name", part->name, 1 + strcspn(part->name + 1, "<"));
        json_add_string(function, "arguments", buf_str(&part->body));
    }
}

const struct llm_format llm_openai = {
    .name = "chat",
    .path = "/chat/completions",
    .done_is_whole = true,
    .cache_marks = LLM_MARKS_BY_MODEL,
    .options = options,
    .begin = llm_wire_chat_begin,
    .add_user = add_user,
    .event = event,
    .finish = finish,
};
