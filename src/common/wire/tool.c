#include "common/wire/tool.h"

#include "common/base/path.h"
#include "common/base/text.h"

char *tool_path(const char *path)
{
    return xasprintf("%s%s", text_env(JAIL_ROOT_VARIABLE) ?: "", path);
}

const char *tool_plain_path(const char *path)
{
    const char *root = text_env(JAIL_ROOT_VARIABLE);
    return root && path_below(path, root) ? path + strlen(root) : path;
}

char *tool_workspace_path(const char *root, const char *path)
{
    bool is_plain = *path == '/' && !path_below(path, root);
    return is_plain && path_below(path, tool_plain_path(root)) ? tool_path(path) : xstrdup(path);
}
