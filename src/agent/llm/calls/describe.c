#include "agent/llm/calls/describe.h"

#include "common/base/install.h"
#include "common/base/text.h"

#define PROMPT "data/printed-calls.txt"
#define GAP "{tools}\n"

static void add_argument(struct buf *out, const cJSON *schema, const cJSON *argument)
{
    const char *type = json_get_string(argument, "type");
    const char *note = json_get_string(argument, "description");
    buf_printf(out, "%s%s", argument->string,
               json_lists(schema, "required", argument->string) ? "" : "?");
    if (!type || cJSON_GetArraySize(argument) > (note ? 2 : 1)) {
        buf_add_str(out, ": ");
        json_print(out, argument);
        return;
    }
    if (!streq(type, "string"))
        buf_printf(out, ": %s", type);
    if (note)
        buf_printf(out, " (%s)", note);
}

/* A schema's JSON would take twice the tokens, in every request. */
static void add_tool(struct buf *out, const cJSON *tool)
{
    const cJSON *schema = json_get(tool, "parameters");
    const cJSON *arguments = json_get(schema, "properties");
    buf_printf(out, "%s {", json_get_string(tool, "name"));
    for (const cJSON *each = cJSON_IsObject(arguments) ? arguments->child : NULL; each;
         each = each->next) {
        add_argument(out, schema, each);
        buf_add_str(out, each->next ? ", " : "");
    }
    buf_printf(out, "} %s\n", json_get_string(tool, "description") ?: "");
}

int llm_describe_tools(struct buf *system, const cJSON *tools, struct error *err)
{
    AUTO_BUF prompt = {0};
    if (install_read_data(PROMPT, &prompt, err) < 0)
        return -1;
    const char *gap = strstr(buf_str(&prompt), GAP);
    if (!gap)
        return error_set(err, PROMPT " has no line with {tools}");
    buf_add_str(system, system->len ? "\n\n" : "");
    buf_add(system, prompt.data, (size_t)(gap - prompt.data));
    for (const cJSON *tool = tools->child; tool; tool = tool->next)
        add_tool(system, tool);
    buf_add_str(system, gap + strlen(GAP));
    return 0;
}
