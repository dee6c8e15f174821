#include "agent/llm/format.h"

#include "common/base/text.h"

cJSON *llm_wire_object(cJSON *parent, const char *key)
{
    return json_add(parent, key, cJSON_CreateObject());
}

cJSON *llm_wire_array(cJSON *parent, const char *key)
{
    return json_add(parent, key, cJSON_CreateArray());
}

cJSON *llm_wire_copy(cJSON *parent, const char *key, const cJSON *value)
{
    return json_add(parent, key, value ? cJSON_Duplicate(value, true) : cJSON_CreateNull());
}

cJSON *llm_wire_set(cJSON *object, const char *key, cJSON *value)
{
    if (!json_get(object, key))
        return json_add(object, key, value);
    if (!value || !cJSON_ReplaceItemInObjectCaseSensitive(object, key, value))
        alloc_exhausted();
    return value;
}

cJSON *llm_wire_message(cJSON *messages, const char *role, const char *content)
{
    cJSON *message = llm_wire_object(messages, NULL);
    json_add_string(message, "role", role);
    if (content)
        json_add_string(message, "content", content);
    return message;
}

cJSON *llm_wire_tool(cJSON *parent, const char *key, const cJSON *tool, const char *schema_key)
{
    cJSON *out = llm_wire_object(parent, key);
    llm_wire_copy(out, "name", json_get(tool, "name"));
    llm_wire_copy(out, "description", json_get(tool, "description"));
    llm_wire_copy(out, schema_key, json_get(tool, "parameters"));
    return out;
}

bool llm_wire_is(const cJSON *object, const char *key, const char *value)
{
    const char *found = json_get_string(object, key);
    return found && streq(found, value);
}

const cJSON *llm_wire_first(const cJSON *object, const char *key)
{
    const cJSON *array = json_get(object, key);
    return array && cJSON_IsArray(array) ? array->child : NULL;
}

void llm_wire_chat_begin(cJSON *body, const char *system, const cJSON *tools)
{
    cJSON *list = tools ? llm_wire_array(body, "tools") : NULL;
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, tools) {
        cJSON *entry = llm_wire_object(list, NULL);
        json_add_string(entry, "type", "function");
        llm_wire_tool(entry, "function", tool, "parameters");
    }
    cJSON *messages = llm_wire_array(body, "messages");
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
