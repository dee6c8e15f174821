/* An MCP client's message, as far as the checked arguments of a tool. */
#include "agent/serve/mcp.h"
#include "agent/tools/arguments.h"
#include "fuzz.h"

static const char TOOLS[] =
    "[{\"name\":\"view\",\"inputSchema\":{\"required\":[\"path\"],\"properties\":{\"path\":{"
    "\"type\":"
    "\"string\"},\"line\":{\"type\":\"integer\"},\"all\":{\"type\":\"boolean\"}}}}]";

static int call(void *tools, const cJSON *id, const char *name, const cJSON *arguments,
                struct buf *answer)
{
    assert(cJSON_IsString(id) || cJSON_IsNumber(id));
    const cJSON *schema = json_get(((const cJSON *)tools)->child, "inputSchema");
    AUTO_JSON *checked = arguments_check(name, schema, arguments, answer);
    assert(checked ? json_get_string(checked, "path") != NULL : answer->len > 0);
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
