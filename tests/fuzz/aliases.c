/* A call in any words, as far as the checked arguments of a tool. */
#include "agent/tools/aliases.h"
#include "agent/tools/arguments.h"
#include "fuzz.h"

#include <fcntl.h>

static void fuzz(const char *bytes, size_t len)
{
    static cJSON *aliases, *tools;
    if (!tools) {
        assert(
            !json_read_file(AT_FDCWD, ".source/data/tool-aliases.json", 1 << 20, &aliases, NULL));
        assert(!json_read_file(AT_FDCWD, ".source/data/prompts/tools.json", 1 << 20, &tools, NULL));
    }
    AUTO_JSON *call = NULL;
    if (json_parse(bytes, len, JSON_LOSSY, &call, NULL) < 0)
        return;
    AUTO_FREE char *name = xstrdup(json_get_string(call, "name") ?: "");
    AUTO_JSON *arguments = cJSON_Duplicate(json_get(call, "arguments"), true);
    aliases_translate(aliases, tools, &name, arguments);
    AUTO_BUF problem = {0};
    const cJSON *schema = json_get(json_get(tools, name), "parameters"), *argument;
    AUTO_JSON *checked = arguments_check(name, schema, arguments, &problem);
    assert(!checked == (problem.len > 0));
    if (!checked)
        return;
    fuzz_check_json(checked);
    cJSON_ArrayForEach(argument, arguments)
        (void)aliases_is_harmless(aliases, argument);
}
