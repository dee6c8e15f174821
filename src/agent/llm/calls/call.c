#include "agent/llm/calls/call.h"

#include "common/base/text.h"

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

void llm_arguments_set(struct llm_call *call, cJSON *value)
{
    AUTO_JSON *given = value;
    /* Some models encode the object twice. */
    const char *text = cJSON_GetStringValue(given);
    cJSON *inner = NULL;
    if (text && llm_arguments_hold_nul(text, strlen(text)))
        llm_call_reject_nul(call);
    if (text && (!*text || json_parse(text, strlen(text), JSON_LOSSY, &inner, NULL) == 0)) {
        cJSON_Delete(given);
        given = inner;
    }
    if (given && !cJSON_IsNull(given) && !cJSON_IsObject(given))
        llm_call_reject(call, "The arguments must be one JSON object. Nothing was done.");
    if (!call->problem)
        call->arguments = cJSON_IsObject(given) ? TAKE(given) : cJSON_CreateObject();
}

void llm_arguments_read(struct llm_call *call, const char *text, size_t len)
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
    llm_arguments_set(call, value);
}
