#include "common/git/safe.h"

#include "common/base/text.h"

#include <unistd.h>

/* The first is how `git -c` hands its settings on, so it reaches each git in a script too. */
static const char *const safe[] = {
    ("GIT_CONFIG_PARAMETERS='core.hooksPath=/dev/null' 'core.fsmonitor=' 'gc.auto=0' "
     "'maintenance.auto=false' 'submodule.recurse=false' 'log.showSignature=false'"),
    "GIT_NO_LAZY_FETCH=1",
    "GIT_NO_REPLACE_OBJECTS=1",
    "GIT_OPTIONAL_LOCKS=0",
    "GIT_TERMINAL_PROMPT=0",
    "LC_ALL=C",
    NULL,
};

static const char *const pointers[] = {
    "GIT_DIR=",       "GIT_COMMON_DIR=",       "GIT_WORK_TREE=",       "GIT_INDEX_FILE=",
    "GIT_NAMESPACE=", "GIT_OBJECT_DIRECTORY=", "GIT_QUARANTINE_PATH=", NULL,
};

static bool is_among(const char *variable, const char *const *list)
{
    for (; *list; list++)
        if (strncmp(variable, *list, strcspn(*list, "=") + 1) == 0)
            return true;
    return false;
}

void git_safe_variables(struct strv *env)
{
    strv_add_all(env, safe);
}

void git_host_environment(struct strv *env)
{
    for (char **variable = environ; *variable; variable++)
        if (!is_among(*variable, pointers) && !is_among(*variable, safe))
            strv_add(env, *variable);
    git_safe_variables(env);
}
