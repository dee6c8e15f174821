#include "review/transfer/hidden.h"

#include "host/sandbox/git_sync.h"
#include "host/sandbox/sandbox.h"

#include <string.h>

int transfer_find_hidden(const struct workspace *workspace, const struct policy *policy,
                         struct table *out, struct error *err)
{
    const struct policy offline = git_sync_policy(policy);
    AUTO_JAIL_PLAN plan = {0};
    if (sandbox_make_plan(workspace, NULL, &offline, &plan, err) < 0)
        return -1;
    FOR_EACH(entry, plan.volumes->generated, plan.volumes->generated_count)
        if (entry->kind != JAIL_GENERATED_FOLDER && entry->kind != JAIL_GENERATED_OWN)
            table_put(out, entry->path, NULL);
    return 0;
}

bool transfer_is_hidden(const struct table *hidden, const char *path)
{
    for (const char *end = path; *end; end += *end == '/') {
        end = strchrnul(end, '/');
        if (table_find(hidden, path, (size_t)(end - path)))
            return true;
    }
    return false;
}
