#include "agent/llm/arguments.h"

#include "agent/llm/format.h"
#include "common/base/text.h"

#include <strings.h>

const cJSON *llm_tool_find(const cJSON *tools, const char *name, size_t len)
{
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, tools) {
        const char *known = json_get_string(tool, "name");
        if (known && strlen(known) == len && memcmp(known, name, len) == 0)
            return tool;
    }
    return NULL;
}

bool llm_schema_requires(const cJSON *schema, const char *name)
{
    for (const cJSON *item = llm_wire_first(schema, "required"); item; item = item->next)
        if (cJSON_IsString(item) && streq(item->valuestring, name))
            return true;
    return false;
}

bool llm_arguments_hold_nul(const char *text, size_t len)
{
    for (size_t i = 0; i + strlen("\\u0000") <= len; i++)
        if (text[i] == '\\' && memcmp(&text[++i], "u0000", strlen("u0000")) == 0)
            return true;
    return false;
}

void llm_call_reject(struct llm_call *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    free(call->problem);
    call->problem = xvasprintf(format, args);
    va_end(args);
    json_free(&call->arguments);
}

void llm_call_reject_nul(struct llm_call *call)
{
    llm_call_reject(call, "The arguments hold a NUL character (\\u0000), which a tool cannot take. "
                          "Nothing was done.");
}

void llm_calls_free(struct llm_call *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(calls[i].id);
        free(calls[i].name);
        cJSON_Delete(calls[i].arguments);
        free(calls[i].problem);
    }
    free(calls);
}

static cJSON *parse(const char *text)
{
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return cJSON_CreateBool(strcasecmp(text, "true") == 0);
    if (!*text || streq(text, "None"))
        return cJSON_CreateNull();
    cJSON *value = NULL;
    (void)json_parse(text, strlen(text), JSON_LOSSY, &value, NULL);
    return value;
}

/* The value with the type that the schema asks for, or NULL to leave it as it is. */
static cJSON *convert(const cJSON *value, const cJSON *schema)
{
    static const struct {
        const char *name;
        cJSON_bool (*has_type)(const cJSON *);
    } types[] = {
        {"integer", cJSON_IsNumber}, {"number", cJSON_IsNumber}, {"boolean", cJSON_IsBool},
        {"array", cJSON_IsArray},    {"object", cJSON_IsObject},
    };
    if (llm_wire_is(schema, "type", "string") && (cJSON_IsNumber(value) || cJSON_IsBool(value))) {
        AUTO_BUF text = {0};
        json_print(&text, value);
        return cJSON_CreateString(buf_str(&text));
    }
    for (size_t i = 0; i < ARRAY_LEN(types) && cJSON_IsString(value); i++) {
        if (!llm_wire_is(schema, "type", types[i].name))
            continue;
        AUTO_JSON *parsed = parse(value->valuestring);
        if (types[i].has_type(parsed) || cJSON_IsNull(parsed))
            return TAKE(parsed);
    }
    return NULL;
}

void llm_arguments_set(struct llm_call *call, const cJSON *tools, cJSON *value)
{
    AUTO_JSON *given = value;
    /* Some models encode the object twice. */
    if (given && cJSON_IsString(given)) {
        cJSON *inner = parse(given->valuestring);
        if (llm_arguments_hold_nul(given->valuestring, strlen(given->valuestring)))
            llm_call_reject_nul(call);
        if (inner) {
            cJSON_Delete(given);
            given = inner;
        }
    }
    if (given && !cJSON_IsNull(given) && !cJSON_IsObject(given))
        llm_call_reject(call, "The arguments must be one JSON object. Nothing was done.");
    if (call->problem)
        return;

    const cJSON *tool = llm_tool_find(tools, call->name, strlen(call->name));
    const cJSON *properties = json_get(json_get(tool, "parameters"), "properties");
    call->arguments = cJSON_CreateObject();
    while (given && given->child) {
        AUTO_JSON *member = cJSON_DetachItemViaPointer(given, given->child);
        AUTO_FREE char *key = xstrdup(member->string);
        cJSON *converted = convert(member, json_get(properties, key));
        AUTO_JSON *result = converted ? converted : TAKE(member);
        /* A null is how many models leave an optional argument out. */
        if (!cJSON_IsNull(result))
            json_add(call->arguments, key, TAKE(result));
    }
}

void llm_arguments_read(struct llm_call *call, const cJSON *tools, const char *text, size_t len)
{
    cJSON *value = NULL;
    AUTO_ERROR cause = {0};
    if (strspn(text, " \t\r\n") < len && json_parse(text, len, JSON_LOSSY, &value, &cause) < 0)
        llm_call_reject(call,
                        "The arguments are not valid JSON (%s). Nothing was done; make the "
                        "call again.",
                        cause.message);
    else if (llm_arguments_hold_nul(text, len))
        llm_call_reject_nul(call);
    llm_arguments_set(call, tools, value);
}
