/* Gemini's generateContent. Any part may carry a signature, and a signed part is never joined to
 * another or dropped, even when its text is empty. */
#include "agent/llm/formats/format.h"
#include "common/base/text.h"

static const struct llm_stop_name STOPS[] = {
    {"STOP", LLM_STOP_WHOLE},
    {"MAX_TOKENS", LLM_STOP_LENGTH},
    {"CONTINUATION", LLM_STOP_LENGTH},
    {"MISSING_THOUGHT_SIGNATURE", LLM_STOP_WINDOW}, /* only a fresh conversation helps */
    {"OTHER", LLM_STOP_NONE},

    {NULL, LLM_STOP_REFUSED},
};

static const char *const BAD_CALLS[] = {"MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL",
                                        "TOO_MANY_TOOL_CALLS", "MALFORMED_RESPONSE"};

static void options(const struct llm_request *request, cJSON *body)
{
    cJSON *config = json_add_object(body, "generationConfig");
    json_add_int(config, "maxOutputTokens", request->reply_tokens);
    cJSON *thinking =
        request->effort || request->summarised ? json_add_object(config, "thinkingConfig") : NULL;
    if (request->effort &&
        (request->quirks & LLM_QUIRK_THINKING_BUDGET || streq(request->effort, "none")))
        json_add_int(thinking, "thinkingBudget", llm_wire_budget(request));
    else if (request->effort)
        json_add_string(thinking, "thinkingLevel", request->effort);
    if (request->summarised)
        json_add_bool(thinking, "includeThoughts", true);
    llm_wire_temperature(request, config);
}

static void add_text(cJSON *content, const char *text)
{
    json_add_string(json_add_object(json_add_array(content, "parts"), NULL), "text", text);
}

static void begin(cJSON *body, const char *system, const cJSON *tools, bool marked)
{
    (void)marked;
    if (*system)
        add_text(json_add_object(body, "systemInstruction"), system);
    if (tools) {
        cJSON *group = json_add_object(json_add_array(body, "tools"), NULL);
        cJSON *list = json_add_array(group, "functionDeclarations");
        const cJSON *tool = NULL;
        cJSON_ArrayForEach(tool, tools)
            llm_wire_tool(list, NULL, tool, "parametersJsonSchema");
    }
    json_add_array(body, "contents");
}

static void add_user(cJSON *contents, const struct llm_user_side *side)
{
    cJSON *parts = side->result_count
                       ? json_add_array(llm_wire_message(contents, "user", NULL), "parts")
                       : NULL;
    for (size_t i = 0; i < side->result_count; i++) {
        cJSON *response = json_add_object(json_add_object(parts, NULL), "functionResponse");
        if (!side->results[i].id_invented)
            json_add_string(response, "id", side->results[i].id);
        json_add_string(response, "name", side->results[i].name);
        json_add_string(json_add_object(response, "response"),
                        side->results[i].failed ? "error" : "output", side->results[i].text);
    }
    if (!side->text)
        return;
    parts = json_add_array(llm_wire_message(contents, "user", NULL), "parts");
    for (size_t i = 0; i < side->picture_count; i++) {
        cJSON *picture = json_add_object(json_add_object(parts, NULL), "inlineData");
        json_add_string(picture, "mimeType", side->pictures[i].type);
        json_add_string(picture, "data", side->pictures[i].base64);
    }
    json_add_string(json_add_object(parts, NULL), "text", side->text);
}

static void add_assistant(cJSON *contents, const char *text)
{
    add_text(llm_wire_message(contents, "model", NULL), text);
}

static bool is_plain_text(const cJSON *part, bool thought)
{
    return json_get_string(part, "text") && !json_get(part, "thoughtSignature") &&
           !json_get(part, "functionCall") && json_get_bool(part, "thought", false) == thought;
}

static void take_part(struct llm_turn *turn, const cJSON *item)
{
    const char *text = json_get_string(item, "text");
    const cJSON *call = json_get(item, "functionCall");
    bool thought = json_get_bool(item, "thought", false);
    bool plain = is_plain_text(item, thought);
    if (!cJSON_IsObject(item) || (plain && text && !*text))
        return;

    struct llm_part *part = turn->part_count ? &turn->parts[turn->part_count - 1] : NULL;
    if (!part || !plain || !is_plain_text(part->item, thought))
        part = llm_turn_add_part(turn, -1, item);
    if (cJSON_IsObject(call)) {
        llm_turn_set_call(turn, part, json_get_string(call, "id"), json_get_string(call, "name"),
                          json_get(call, "args"));
    } else {
        llm_turn_append(turn, &part->body, text);
        llm_turn_append(turn, thought ? &turn->reasoning : &turn->text, text);
    }
}

static void event(struct llm_turn *turn, const cJSON *chunk)
{
    const cJSON *candidate = json_first(chunk, "candidates");
    const cJSON *content = json_get(candidate, "content");
    for (const cJSON *part = json_first(content, "parts"); part; part = part->next)
        take_part(turn, part);

    const cJSON *usage = json_get(chunk, "usageMetadata");
    if (json_get(usage, "promptTokenCount")) {
        /* Counts of zero are left out. */
        int64_t thoughts = 0;
        turn->counts.cache_read = turn->counts.output = 0;
        llm_turn_count(&turn->counts.input, usage, "promptTokenCount");
        llm_turn_count(&turn->counts.cache_read, usage, "cachedContentTokenCount");
        llm_turn_count(&turn->counts.output, usage, "candidatesTokenCount");
        llm_turn_count(&thoughts, usage, "thoughtsTokenCount");
        turn->counts.output += thoughts;
    }

    const char *reason = json_get_string(candidate, "finishReason");
    for (size_t i = 0; reason && i < ARRAY_LEN(BAD_CALLS); i++)
        if (streq(reason, BAD_CALLS[i]))
            llm_failure_set(&turn->failure, LLM_FAILURE_EMPTY, "the reply ended with %s", reason);
    llm_turn_stop(turn, reason, STOPS);
    llm_turn_stop(turn, json_get_string(json_get(chunk, "promptFeedback"), "blockReason"),
                  &STOPS[ARRAY_LEN(STOPS) - 1]);
}

static void finish(struct llm_turn *turn, cJSON *contents)
{
    cJSON *parts = json_add_array(llm_wire_message(contents, "model", NULL), "parts");
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        cJSON *item = json_add(parts, NULL, TAKE(part->item));
        cJSON *call = cJSON_GetObjectItemCaseSensitive(item, "functionCall");
        if (part->is_call) {
            json_set(call, "name", cJSON_CreateString(part->name));
            if (json_get(call, "args"))
                json_set(call, "args", cJSON_CreateRaw(buf_str(&part->body)));
        } else if (json_get_string(item, "text")) {
            json_set(item, "text", cJSON_CreateString(buf_str(&part->body)));
        }
    }
}

const struct llm_format llm_gemini = {
    .name = "gemini",
    .path = "/v1beta/models/*:streamGenerateContent",
    .query = "alt=sse",
    .options = options,
    .begin = begin,
    .add_user = add_user,
    .add_assistant = add_assistant,
    .event = event,
    .finish = finish,
    .optional_ids = true,
};
