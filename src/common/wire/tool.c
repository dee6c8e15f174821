#include "common/wire/tool.h"

#include "common/base/text.h"

char *tool_path(const char *path)
{
    return xasprintf("%s%s", text_env(JAIL_ROOT_VARIABLE) ?: "", path);
}
