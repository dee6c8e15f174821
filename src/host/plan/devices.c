#include "host/plan/devices.h"

#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Returns the real path if there was something to show. */
static char *show(struct plan_builder *builder, const char *path)
{
    struct stat st;
    char *real = stat(path, &st) < 0 ? NULL : plan_resolve(builder, path, &builder->links);
    if (real)
        plan_add_grant(builder, real, PLAN_IMPLIED, false, S_ISDIR(st.st_mode));
    return real;
}

/* Shows a device's folder in sysfs, and the link by which its class or bus lists it. */
static void show_in_sysfs(struct plan_builder *builder, const char *path)
{
    AUTO_FREE char *real = show(builder, path);
    AUTO_FREE char *link = real ? path_join(real, "subsystem") : NULL;
    AUTO_FREE char *subsystem = link ? realpath(link, NULL) : NULL;
    if (!subsystem)
        return;
    AUTO_FREE char *entry = xasprintf(
        "%s%s/%s", subsystem, path_below(subsystem, "/sys/bus") ? "/devices" : "", path_name(real));
    free(show(builder, entry));
}

static bool is_placed(const struct jail_plan *plan, const char *path)
{
    const struct jail_mount *mount = jail_plan_mount_at(plan, path);
    return mount && streq(mount->target, path);
}

/* Such as those in /dev/serial/by-id. */
static void add_links(struct plan_builder *builder, const struct strv *links)
{
    for (size_t i = 0; i < links->len; i++) {
        AUTO_FREE char *target = fs_read_link(AT_FDCWD, links->items[i]);
        if (!path_below(links->items[i], "/dev"))
            strv_add_unique(&builder->links, links->items[i]);
        else if (target && !is_placed(builder->plan, links->items[i]))
            jail_plan_add(builder->plan, JAIL_MOUNT_LINK, links->items[i], target);
    }
}

static int grant_node(struct plan_builder *builder, const char *path, const struct stat *st,
                      struct error *err)
{
    AUTO_STRV links = {0};
    AUTO_FREE char *real = plan_resolve(builder, path, &links);
    if (!real || plan_in_project(builder, real))
        return error_usage(err, "%s leads through the workspace, which could point anywhere", path);
    if (path_below(real, "/dev/pts") || streq(real, "/dev/ptmx"))
        return error_usage(err, "%s is a pty, and a jail has its own", path);
    if (access(real, R_OK) < 0 && access(real, W_OK) < 0) {
        error_usage(err, "you may not use %s", path);
        return error_hint(err, "join the group that 'ls -l' shows for it, and log in again");
    }
    add_links(builder, &links);
    if (!is_placed(builder->plan, real))
        jail_plan_add(builder->plan, JAIL_MOUNT_DEVICE, real, real);
    AUTO_FREE char *node = xasprintf("/sys/dev/%s/%u:%u", S_ISBLK(st->st_mode) ? "block" : "char",
                                     major(st->st_rdev), minor(st->st_rdev));
    AUTO_FREE char *hardware = path_join(node, "device");
    show_in_sysfs(builder, node);
    show_in_sysfs(builder, hardware);
    return 0;
}

/* Returns how many nodes there were at the path or below it. */
static int grant_path(struct plan_builder *builder, const char *path, bool is_named,
                      struct error *err)
{
    struct stat st, link;
    if (stat(path, &st) < 0 || lstat(path, &link) < 0)
        return is_named ? error_usage(err, "%s", strerror(errno)) : 0;
    if (S_ISCHR(st.st_mode) || S_ISBLK(st.st_mode))
        return grant_node(builder, path, &st, is_named ? err : NULL) == 0 ? 1 : is_named ? -1 : 0;
    AUTO_STRV names = {0};
    if (S_ISDIR(is_named ? st.st_mode : link.st_mode) && path_below(path, "/dev"))
        fs_list(AT_FDCWD, path, &names, NULL);
    int count = 0;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        count += grant_path(builder, inner, false, NULL);
    }
    return count;
}

static int grant_named(struct plan_builder *builder, const char *name, struct error *err)
{
    AUTO_FREE char *path = plan_expand(builder, name);
    if (path && streq(path, "/dev"))
        return error_usage(err, "name the devices that are needed");
    int count = path ? grant_path(builder, path, true, err) : 0;
    if (count == 0)
        return error_usage(err,
                           "it is neither a device nor a folder in /dev with one that you may use");
    return count < 0 ? -1 : 0;
}

static void expand(const cJSON *globs, struct strv *paths)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, globs) {
        glob_t found = {0};
        if (glob(item->valuestring, 0, NULL, &found) == 0)
            strv_add_all(paths, (const char *const *)found.gl_pathv);
        globfree(&found);
    }
}

static int grant_gpu(struct plan_builder *builder, struct error *err)
{
    AUTO_JSON *gpu = NULL;
    AUTO_STRV nodes = {0};
    AUTO_STRV hardware = {0};
    AUTO_STRV files = {0};
    if (data_load("data/gpu.json", &gpu, err) < 0)
        return -1;
    expand(json_get(gpu, "nodes"), &nodes);
    expand(json_get(gpu, "hardware"), &hardware);
    expand(json_get(gpu, "files"), &files);
    if (!nodes.len) {
        error_usage(err, "this machine shows no NVIDIA, AMD or Intel device");
        return error_hint(err, "load its driver, or name its node with --device");
    }
    int count = 0;
    for (size_t i = 0; i < nodes.len; i++)
        count += grant_path(builder, nodes.items[i], false, NULL);
    if (!count)
        return grant_named(builder, nodes.items[0], err);
    for (size_t i = 0; i < hardware.len; i++)
        show_in_sysfs(builder, hardware.items[i]);
    for (size_t i = 0; i < files.len; i++)
        free(show(builder, files.items[i]));
    const cJSON *name = NULL;
    cJSON_ArrayForEach(name, json_get(gpu, "env"))
        if (!jail_plan_get_env(builder->plan, name->valuestring))
            jail_plan_set_env(builder->plan, name->valuestring, getenv(name->valuestring));
    return 0;
}

int plan_grant_devices(struct plan_builder *builder, struct error *err)
{
    const struct strv *devices = &builder->policy->device;
    for (size_t i = 0; i < devices->len; i++)
        if (grant_named(builder, devices->items[i], err) < 0)
            return error_wrap(err, "cannot grant the device %s", devices->items[i]);
    if (builder->policy->gpu && grant_gpu(builder, err) < 0)
        return error_wrap(err, "cannot grant a GPU");
    return 0;
}
