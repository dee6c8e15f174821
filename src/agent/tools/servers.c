#include "agent/tools/servers.h"

#include "agent/tools/arguments.h"
#include "common/base/text.h"

#include <ctype.h>

enum {
    MAX_REPLY = 32 << 20,
    MAX_PAGES = 20,
    /* OpenAI's limits, which are the lowest. */
    MAX_TOOLS = 128,
    MAX_NAME = 64,
    MAX_DEFINITION = 16 << 10,
};

/* Takes `params` over. Leaves `*result` NULL if the server failed. */
static int request(const struct runner *runner, const cJSON *server, const char *method,
                   cJSON *params, cJSON **result, struct strv *problems, struct error *err)
{
    AUTO_JSON *question = cJSON_CreateObject();
    json_add_string(question, "name", server->string);
    json_add_copy(question, "server", server);
    json_add_string(question, "method", method);
    json_add(question, "params", params);
    AUTO_BUF input = {0};
    AUTO_BUF output = {0};
    json_print(&input, question);
    const struct runner_script script = {.text = "exec " JAIL_SH_ROOT SANDBOX_TOOL " mcp",
                                         .input = &input,
                                         .output = &output,
                                         .max = MAX_REPLY};
    if (runner_script(runner, &script, err) < 0)
        return -1;
    AUTO_JSON *reply = NULL;
    (void)json_parse(buf_str(&output), output.len, JSON_LOSSY, &reply, NULL);
    if (json_get(reply, "result"))
        *result = cJSON_DetachItemFromObjectCaseSensitive(reply, "result");
    else
        strv_printf(problems, "the MCP server %s failed: %.1200s", server->string,
                    json_get_string(reply, "error") ?: "its answer could not be read");
    return 0;
}

/* Returns whether the tool could be added. */
static bool define(const cJSON *server, const cJSON *tool, cJSON *definitions)
{
    const char *own = json_get_string(tool, "name");
    AUTO_FREE char *name = xasprintf("%s__%s", server->string, own ?: "");
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    name[strnlen(name, MAX_NAME)] = '\0';
    AUTO_JSON *definition = cJSON_CreateObject();
    json_add_string(definition, "description", json_get_string(tool, "description") ?: "");
    json_add_string(definition, "server", server->string);
    json_add_string(definition, "tool", own);
    /* Providers refuse a union at the top, and with it the whole request. */
    cJSON *schema = json_add_object(definition, "parameters");
    json_add_string(schema, "type", "object");
    static const char *const kept[] = {"properties",           "required", "$defs", "definitions",
                                       "additionalProperties", NULL};
    for (const char *const *key = kept; *key; key++)
        if (json_get(json_get(tool, "inputSchema"), *key))
            json_add_copy(schema, *key, json_get(json_get(tool, "inputSchema"), *key));
    if (!cJSON_IsObject(json_get(schema, "properties")))
        json_set(schema, "properties", cJSON_CreateObject());
    AUTO_BUF text = {0};
    json_print(&text, definition);
    if (!own || text.len > MAX_DEFINITION || json_get(definitions, name) ||
        cJSON_GetArraySize(definitions) >= MAX_TOOLS)
        return false;
    json_add(definitions, name, TAKE(definition));
    return true;
}

int servers_list(const struct runner *runner, const cJSON *server, cJSON *definitions,
                 struct strv *problems, struct error *err)
{
    AUTO_FREE char *cursor = NULL;
    size_t left_out = 0;
    for (int page = 0; page < MAX_PAGES && (!page || cursor); page++) {
        cJSON *params = cJSON_CreateObject();
        if (cursor)
            json_add_string(params, "cursor", cursor);
        AUTO_JSON *result = NULL;
        if (request(runner, server, "tools/list", params, &result, problems, err) < 0)
            return -1;
        for (const cJSON *tool = json_first(result, "tools"); tool; tool = tool->next)
            left_out += !define(server, tool, definitions);
        free(cursor);
        cursor = xstrdup_or_null(json_get_string(result, "nextCursor"));
    }
    if (left_out)
        strv_printf(problems,
                    "left out %zu tool%s of the MCP server %s: there may be %d in all, of %d KiB "
                    "each and with names that differ",
                    left_out, text_plural(left_out), server->string, MAX_TOOLS,
                    MAX_DEFINITION >> 10);
    return 0;
}

static void add_content(const cJSON *result, struct buf *text, struct picture *picture)
{
    for (const cJSON *part = json_first(result, "content"); part; part = part->next) {
        const char *words = json_get_string(part, "text")
                                ?: json_get_string(json_get(part, "resource"), "text")
                                ?: json_get_string(part, "uri");
        buf_add_str(text, text->len ? "\n" : "");
        if (words)
            buf_add_str(text, words);
        else if (picture && !picture->type &&
                 picture_take(json_get_string(part, "data") ?: "", picture))
            buf_add_str(text, "[a picture follows]");
        else
            buf_printf(text, "[left out: %.20s]", json_get_string(part, "type") ?: "a part");
    }
    if (!text->len && json_get(result, "structuredContent"))
        json_print(text, json_get(result, "structuredContent"));
}

int servers_call(const struct runner *runner, const cJSON *servers, const cJSON *definition,
                 const cJSON *arguments, struct buf *answer, struct picture *picture,
                 struct strv *problems, struct error *err)
{
    const cJSON *schema = json_get(definition, "parameters"), *argument;
    cJSON *checked = arguments_check(definition->string, schema, arguments, answer);
    if (!checked)
        return 1;
    /* It is for the server to judge what its schema does not name. */
    cJSON_ArrayForEach(argument, arguments)
        if (!json_get(json_get(schema, "properties"), argument->string))
            json_add_copy(checked, argument->string, argument);
    cJSON *params = cJSON_CreateObject();
    json_add_string(params, "name", json_get_string(definition, "tool"));
    json_add(params, "arguments", checked);
    AUTO_JSON *result = NULL;
    const cJSON *server = json_get(servers, json_get_string(definition, "server"));
    if (request(runner, server, "tools/call", params, &result, problems, err) < 0)
        return -1;
    AUTO_BUF text = {0};
    if (result)
        add_content(result, &text, picture);
    else
        buf_add_str(&text, problems->items[problems->len - 1]);
    size_t len = text_utf8_cut(buf_str(&text), text.len, runner->answer_bytes);
    text_add_printable(answer, buf_str(&text), len);
    if (len < text.len)
        buf_printf(answer, "\n[%zu more bytes]", text.len - len);
    return !result || json_get_bool(result, "isError", false);
}
