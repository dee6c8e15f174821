#include "host/tier/grants.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/tool.h"

#include <fcntl.h>

static bool is_folder(const char *path)
{
    struct stat st;
    return lstat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* A rule holds for all that lies below its folder, so one with a hole in it is allowed entry by
 * entry. The right to list it would show the names in a hidden folder. */
static void grant_around(const char *path, const struct strv *holes, struct setup_grants *out)
{
    AUTO_STRV below = {0};
    bool hides_folder = false;
    FOR_EACH(hole, holes->items, holes->len) {
        const char *rest = path_below(*hole, path);
        if (rest && !*rest)
            return;
        if (rest)
            strv_add(&below, *hole);
        hides_folder = hides_folder || (rest && is_folder(*hole));
    }
    AUTO_STRV names = {0};
    if (!below.len)
        strv_add(&out->readable, path);
    else if (is_folder(path) && fs_list(AT_FDCWD, path, &names, NULL) == 0 && !hides_folder)
        strv_add(&out->listable, path);
    FOR_EACH(name, names.items, names.len) {
        AUTO_FREE char *child = path_join(path, *name);
        grant_around(child, &below, out);
    }
}

static const struct jail_volume *toolchain_of(const struct jail_plan *plan,
                                              const struct jail_mount *mount)
{
    const struct jail_volume *volume = &plan->volumes[mount->volume];
    return mount->kind == JAIL_MOUNT_VOLUME && volume->is_toolchain ? volume : NULL;
}

/* These stand-ins only describe the jail, and the host's own do as well. */
static bool is_description(const cJSON *rules, const struct jail_mount *mount)
{
    return mount->kind == JAIL_MOUNT_FILE && !mount->reason &&
           json_lists(rules, "descriptions", mount->target);
}

/* What a mount would cover: secrets, and the originals of the workspace and the home. */
static void list_holes(const struct jail_plan *plan, const cJSON *rules,
                       const struct jail_mount *mount, struct strv *holes)
{
    for (const struct jail_mount *inner = mount + 1;
         inner < plan->mounts + plan->mount_count && path_below(inner->target, mount->target);
         inner++)
        if (inner->kind != JAIL_MOUNT_LINK && !is_description(rules, inner))
            strv_add_owned(
                holes, path_join(mount->kind == JAIL_MOUNT_VOLUME ? mount->target : mount->source,
                                 path_below(inner->target, mount->target)));
    const struct jail_volume *volume = toolchain_of(plan, mount);
    for (size_t i = 0; volume && i < volume->generated_count; i++)
        if (volume->generated[i].kind != JAIL_GENERATED_OWN &&
            volume->generated[i].kind != JAIL_GENERATED_FOLDER)
            strv_add_owned(holes, path_join(mount->target, volume->generated[i].path));
}

void grants_to_read(const struct jail_plan *plan, const cJSON *rules, struct setup_grants *out)
{
    const cJSON *path = NULL;
    cJSON_ArrayForEach(path, json_get(rules, "readable"))
        strv_add(&out->readable, path->valuestring);
    strv_add(&out->readable, plan->root);
    FOR_EACH(mount, plan->mounts, plan->mount_count) {
        if (is_description(rules, mount))
            strv_add(&out->readable, mount->target);
        if (mount->kind != JAIL_MOUNT_READ_ONLY && !toolchain_of(plan, mount))
            continue;
        AUTO_STRV holes = {0};
        list_holes(plan, rules, mount, &holes);
        grant_around(mount->source, &holes, out);
    }
}

void grants_to_write(const struct jail_plan *plan, struct strv *out)
{
    FOR_EACH(mount, plan->mounts, plan->mount_count) {
        /* The links to cordon's own programs stay out of a command's reach. */
        bool is_scratch =
            mount->kind == JAIL_MOUNT_TMPFS && !path_below(JAIL_OWN_FOLDER, mount->target);
        if (mount->kind == JAIL_MOUNT_WRITABLE)
            strv_add(out, mount->source);
        else if (mount->kind == JAIL_MOUNT_VOLUME || is_scratch)
            strv_printf(out, "%s%s", plan->root, mount->target);
    }
}
