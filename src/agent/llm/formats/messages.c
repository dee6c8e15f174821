#include "agent/llm/formats/format.h"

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

void llm_wire_chat_begin(cJSON *body, const char *system, const cJSON *tools)
{
    cJSON *list = tools ? json_add_array(body, "tools") : NULL;
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, tools) {
        cJSON *entry = json_add_object(list, NULL);
        json_add_string(entry, "type", "function");
        llm_wire_tool(entry, "function", tool, "parameters");
    }
    cJSON *messages = json_add_array(body, "messages");
    if (*system)
        llm_wire_message(messages, "system", system);
}

void llm_wire_chat_user(cJSON *messages, const struct llm_result *results, size_t count,
                        const char *text, const char *name_key)
{
    for (size_t i = 0; i < count; i++) {
        cJSON *message = llm_wire_message(messages, "tool", results[i].text);
        if (name_key)
            json_add_string(message, name_key, results[i].name);
        if (!results[i].id_invented)
            json_add_string(message, "tool_call_id", results[i].id);
    }
    if (text)
        llm_wire_message(messages, "user", text);
}
