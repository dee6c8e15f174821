#include "agent/serve/mcp_environment.h"

#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/remark.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <unistd.h>

/* A client may start its servers through a shell, or from a process of its own. */
enum { MAX_ANCESTORS = 4, MAX_ENVIRONMENT = 4 << 20 };

static char *wanted_name(const cJSON *wanted, const char *entry)
{
    AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));
    return entry[strlen(name)] && data_matches(wanted, name) ? TAKE(name) : NULL;
}

/* Returns false at a process that is not this user's, or that works in another home. */
static bool inherit_from(long pid, const cJSON *wanted, struct strv *taken)
{
    AUTO_FREE char *path = xasprintf("/proc/%ld/environ", pid);
    AUTO_FREE char *home = xasprintf("HOME=%s", text_env("HOME") ?: "");
    AUTO_BUF text = {0};
    AUTO_STRV entries = {0};
    if (fs_read_file(AT_FDCWD, path, MAX_ENVIRONMENT, &text, NULL) < 0)
        return false;
    strv_split(&entries, buf_str(&text), text.len, '\0');
    if (!strv_contains(&entries, home))
        return false;
    for (size_t i = 0; i < entries.len; i++) {
        AUTO_FREE char *name = wanted_name(wanted, entries.items[i]);
        if (name && !getenv(name) && setenv(name, strchr(entries.items[i], '=') + 1, 0) == 0)
            strv_add(taken, name);
    }
    return true;
}

void mcp_inherit_environment(const cJSON *wanted)
{
    AUTO_STRV taken = {0};
    long pid = getppid();
    for (int i = 0; i < MAX_ANCESTORS && !taken.len && inherit_from(pid, wanted, &taken); i++) {
        AUTO_FREE char *path = xasprintf("/proc/%ld/status", pid);
        AUTO_FREE char *status = kernel_read(AT_FDCWD, path);
        pid = (long)kernel_field(status, "PPid");
    }
    AUTO_FREE char *names = strv_join(&taken, ", ");
    if (taken.len)
        remark("taking %s from the client's own environment", names);
}

void mcp_add_environment(const cJSON *wanted, cJSON *object)
{
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = wanted_name(wanted, *entry);
        if (name)
            json_add_string(object, name, strchr(*entry, '=') + 1);
    }
}
