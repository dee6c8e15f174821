/* An image as the jail's root: one overlay of its layers, on which all else is mounted. */
#include "host/plan/builder.h"

#include "common/base/path.h"
#include "common/base/text.h"

#include <unistd.h>

void plan_add_image(struct plan_builder *builder)
{
    const struct jail_image *image = &builder->site->image;
    struct jail_plan *plan = builder->plan;
    if (!image->volume)
        return;
    plan_add_volume(plan, image->volume, "/", NULL);
    strv_extend(&plan->volumes[plan->volume_count - 1].base, image->layers);
    /* What engines give an image that sets none. */
    jail_plan_set_env(plan, "PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, image->env) {
        AUTO_FREE char *name = xstrdup(cJSON_GetStringValue(entry) ?: "");
        char *value = name;
        strsep(&value, "=");
        jail_plan_set_env(plan, name, value);
    }
}

bool plan_has_root_home(const struct plan_builder *builder)
{
    return builder->site->image.volume && (builder->policy->as_root || geteuid() == 0) &&
           !path_below(PLAN_ROOT_HOME, builder->site->workspace);
}

int plan_add_second_path(struct plan_builder *builder, struct error *err)
{
    const char *given = builder->policy->workspace_at, *workspace = builder->site->workspace;
    AUTO_FREE char *path = given ? path_absolute("/", given) : NULL;
    if (!path || streq(path, workspace))
        return 0;
    if (*given != '/')
        return error_usage(err, "workspace_at: '%s' is not an absolute path", given);
    FOR_EACH(mount, builder->plan->mounts, builder->plan->mount_count)
        if (path_below(mount->target, path) ||
            (mount->target[1] && path_below(path, mount->target)))
            return error_usage(err, "cannot show the workspace at %s: the jail has %s there", path,
                               mount->target);
    jail_plan_add(builder->plan, JAIL_MOUNT_LINK, path, workspace);
    AUTO_FREE char *cwd = path_join(path, path_below(builder->site->cwd, workspace) ?: "");
    jail_plan_set_env(builder->plan, "PWD", cwd);
    return 0;
}
