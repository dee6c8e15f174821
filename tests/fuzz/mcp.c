/* An MCP client's message, as far as the checked arguments of a tool. */
#include "agent/serve/mcp.h"
#include "agent/tools/arguments.h"
#include "fuzz.h"

static const char TOOLS[] =
    "[{\"name\":\"view\",\"inputSchema\":{\"required\":[\"path\"],\"properties\":{\"path\":{"
    "\"type\":"
    "\"string\"},\"line\":{\"type\":\"integer\"},\"all\":{\"type\":\"boolean\"}}}}]";

static int call(void *tools, const struct mcp_call *call, cJSON *content)
{
    assert(cJSON_IsString(call->id) || cJSON_IsNumber(call->id));
    const cJSON *schema = json_get(((const cJSON *)tools)->child, "inputSchema");
    AUTO_BUF answer = {0};
    AUTO_JSON *checked = arguments_check(call->name, schema, call->arguments, &answer);
    assert(checked ? json_get_string(checked, "path") != NULL : answer.len > 0);
    json_add_string(content, NULL, answer.data);
    return !checked;
}

static void cancelled(void *tools, const cJSON *id)
{
    (void)tools;
    (void)id;
}

static void fuzz(const char *bytes, size_t len)
{
    AUTO_JSON *tools = cJSON_Parse(TOOLS);
    const struct mcp_server server = {tools, "", call, cancelled, tools};
    AUTO_JSON *reply = mcp_answer(&server, bytes, len);
    if (reply)
        fuzz_check_json(reply);
}
