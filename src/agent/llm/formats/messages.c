#include "agent/llm/formats/format.h"

#include "common/base/text.h"

cJSON *llm_wire_message(cJSON *messages, const char *role, const char *content)
{
    cJSON *message = json_add_object(messages, NULL);
    json_add_string(message, "role", role);
    if (content)
        json_add_string(message, "content", content);
    return message;
}

cJSON *llm_wire_tool(cJSON *parent, const char *key, const cJSON *tool, const char *schema_key)
{
    cJSON *out = json_add_object(parent, key);
    json_add_copy(out, "name", json_get(tool, "name"));
    json_add_copy(out, "description", json_get(tool, "description"));
    json_add_copy(out, schema_key, json_get(tool, "parameters"));
    return out;
}

void llm_wire_temperature(const struct llm_request *request, cJSON *object)
{
    if (request->temperature >= 0 || request->varied)
        cJSON_AddNumberToObject(object, "temperature",
                                request->temperature >= 0 ? request->temperature : 0.8);
}

void llm_wire_sampling(const struct llm_request *request, cJSON *object)
{
    llm_wire_temperature(request, object);
    if (request->varied) {
        json_add_int(object, "top_k", 40);
        cJSON_AddNumberToObject(object, "min_p", 0.02);
        /* Code repeats itself. */
        json_add_int(object, "repeat_penalty", 1);
    }
    cJSON *stops = request->stops ? json_add_array(object, "stop") : NULL;
    for (size_t i = 0; stops && request->stops[i]; i++)
        json_add_string(stops, NULL, request->stops[i]);
}

cJSON *llm_wire_text(cJSON *blocks, const char *text)
{
    cJSON *block = json_add_object(blocks, NULL);
    json_add_string(block, "type", "text");
    json_add_string(block, "text", text);
    return block;
}

void llm_wire_mark(cJSON *block)
{
    json_add_string(json_add_object(block, "cache_control"), "type", "ephemeral");
}

void llm_wire_picture(cJSON *parent, const char *key, const struct llm_picture *picture)
{
    AUTO_FREE char *url = xasprintf("data:%s;base64,%s", picture->type, picture->base64);
    json_add_string(parent, key, url);
}

int64_t llm_wire_budget(const struct llm_request *request)
{
    static const struct {
        const char *effort;
        int64_t tokens;
    } budgets[] = {
        {"none", 0}, {"minimal", 1024}, {"low", 2048}, {"medium", 8192}, {"high", 16384}};
    int64_t most = request->reply_tokens * 3 / 4;
    int64_t tokens = strtoll(request->effort, NULL, 10) ?: most;
    for (size_t i = 0; i < ARRAY_LEN(budgets); i++)
        if (streq(request->effort, budgets[i].effort))
            tokens = budgets[i].tokens;
    return tokens < most ? tokens : most;
}

void llm_wire_chat_begin(cJSON *body, const char *system, const cJSON *tools, bool marked)
{
    cJSON *list = tools ? json_add_array(body, "tools") : NULL;
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, tools) {
        cJSON *entry = json_add_object(list, NULL);
        json_add_string(entry, "type", "function");
        llm_wire_tool(entry, "function", tool, "parameters");
    }
    cJSON *messages = json_add_array(body, "messages");
    if (!*system)
        return;
    cJSON *message = llm_wire_message(messages, "system", marked ? NULL : system);
    if (marked)
        llm_wire_mark(llm_wire_text(json_add_array(message, "content"), system));
}
