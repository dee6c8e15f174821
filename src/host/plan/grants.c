/* From the paths that a jail may see to the fewest mounts that show them. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/mounts.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>

enum { VOLUMES_MAX = 128, MOUNTS_MAX = 4096 };

/* Parents first. Of two for one path the stronger counts: the user's "read-only" over their
 * "copy-on-write", and otherwise the other way round. */
static int compare_grants(const struct plan_grant *a, const struct plan_grant *b)
{
    int order = path_compare(a->path, b->path);
    if (order || a->rank != b->rank)
        return order ? order : (int)a->rank - (int)b->rank;
    return a->rank == PLAN_NAMED ? a->writable - b->writable : b->writable - a->writable;
}

void plan_add_grant(struct plan_builder *builder, const char *path, enum plan_rank rank,
                    bool writable, bool folder)
{
    struct plan_grant grant = {xstrdup(path), rank, writable, folder};
    struct plan_grant *place = PUSH(builder->grants, builder->grant_count);
    for (; place > builder->grants && compare_grants(place - 1, &grant) > 0; place--)
        *place = place[-1];
    *place = grant;
}

static int check_named(const struct plan_builder *builder, const char *real, bool writable,
                       struct error *err)
{
    if (streq(real, "/") || path_below(real, "/proc") || path_below(real, "/dev"))
        return error_usage(err, "a jail has its own /, /proc and /dev");
    if (plan_is_secret(builder, real, PLAN_STATE))
        return error_usage(err, "no jail may see cordon's own state");
    if (plan_is_secret(builder, real, PLAN_HIDE))
        return error_usage(err, "it is also hidden");
    if (!writable && streq(real, builder->site->workspace)) {
        error_usage(err, "the workspace is always copy-on-write");
        return error_hint(err, "--rm throws a command's changes away");
    }
    return 0;
}

static int grant_named(struct plan_builder *builder, const char *name, bool writable,
                       struct error *err)
{
    AUTO_FREE char *path = plan_expand(builder, name);
    if (!path)
        return error_usage(err, "%.*s names no folder", (int)strcspn(name, "/"), name);
    AUTO_FREE char *real = plan_resolve(builder, path, &builder->links);
    if (!real && errno == EXDEV) {
        error_usage(err, "it leads through a link in the workspace, which could point anywhere");
        return error_hint(err, "name the link's target");
    }
    struct stat st;
    if (!real || stat(real, &st) < 0)
        return error_usage(err, "%s", strerror(errno));
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_usage(err, "it is neither a folder nor a regular file");
    if (check_named(builder, real, writable, err) < 0)
        return -1;
    /* The project's own file hands out no credential. */
    if (!strv_contains(&builder->policy->project_paths, name)) {
        strv_add(&builder->named, real);
    } else if (plan_is_secret(builder, real, PLAN_CREDENTIAL) ||
               (writable && S_ISREG(st.st_mode))) {
        error_usage(err, "a project's file cannot ask for it, since it may hold a credential");
        return error_hint(err, "name it yourself, with --ro or --cow or in config.json");
    } else if (!plan_in_project(builder, real)) {
        strv_add_unique(&builder->toolchains, real);
    }
    plan_add_grant(builder, real, PLAN_NAMED, writable, S_ISDIR(st.st_mode));
    return 0;
}

int plan_grant_named(struct plan_builder *builder, struct error *err)
{
    const struct strv *lists[] = {&builder->policy->ro, &builder->policy->cow};
    for (size_t writable = 0; writable < ARRAY_LEN(lists); writable++)
        for (size_t i = 0; i < lists[writable]->len; i++)
            if (grant_named(builder, lists[writable]->items[i], writable, err) < 0)
                return error_wrap(err, "cannot show %s", lists[writable]->items[i]);
    return 0;
}

/* The kernel refuses a lower layer that holds a mount, or another of the overlay's layers. */
static bool can_overlay(const struct plan_builder *builder, const char *path,
                        struct strv *mount_points)
{
    if (!mount_points->len)
        mounts_below("/", mount_points);
    for (size_t i = 0; i < mount_points->len; i++) {
        const char *rest = path_below(mount_points->items[i], path);
        if (rest && *rest)
            return false;
    }
    return !path_below(builder->site->state_dir, path);
}

static int split(struct plan_builder *builder, const struct plan_grant *grant, struct error *err)
{
    AUTO_STRV names = {0};
    if (fs_list(AT_FDCWD, grant->path, &names, grant->rank == PLAN_NAMED ? err : NULL) < 0)
        return grant->rank == PLAN_NAMED ? -1 : 0;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(grant->path, names.items[i]);
        struct stat st;
        if (lstat(path, &st) < 0)
            continue;
        if (S_ISLNK(st.st_mode) && !plan_is_secret(builder, path, PLAN_CREDENTIAL))
            strv_add_unique(&builder->links, path);
        else if (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode))
            plan_add_grant(builder, path, grant->rank == PLAN_IMPLIED ? PLAN_IMPLIED : PLAN_PART,
                           grant->writable, S_ISDIR(st.st_mode));
    }
    return 0;
}

/* An overlay needs a folder. A single file can be changed only as a copy in the private home. */
static int mount_writable_file(struct plan_builder *builder, const struct plan_grant *grant,
                               const struct jail_mount *around, struct error *err)
{
    AUTO_BUF content = {0};
    struct stat st;
    bool in_home = around && around->kind == JAIL_MOUNT_VOLUME;
    if (grant->rank != PLAN_NAMED) {
        if (!plan_host_mount(builder, grant->path))
            jail_plan_add(builder->plan, JAIL_MOUNT_READ_ONLY, grant->path, grant->path);
    } else if (in_home && fs_read_regular(grant->path, &content, &st) == 0) {
        jail_plan_put_file(builder->plan, grant->path, &content, st.st_mode & 0777);
    } else {
        error_usage(err,
                    "cannot show %s copy-on-write: that takes a folder, or a readable file of "
                    "up to 4M in the home",
                    grant->path);
        return error_hint(err, "name its folder, or use --ro");
    }
    return 0;
}

/* A bind would let the jail connect to a socket in the folder, which only the user may ask for. */
static bool may_hold_server(const struct plan_builder *builder, const char *path)
{
    for (size_t i = 0; i < builder->named.len; i++)
        if (path_below(path, builder->named.items[i]))
            return false;
    return !secret_is_listed(builder->rules.folders, "system", path);
}

static int mount_grant(struct plan_builder *builder, const struct plan_grant *grant,
                       struct strv *mount_points, struct error *err)
{
    const char *path = grant->path;
    const struct jail_mount *around = jail_plan_mount_at(builder->plan, path);
    const struct jail_mount *host = plan_host_mount(builder, path);
    if (grant->rank != PLAN_NAMED && plan_is_secret(builder, path, PLAN_CREDENTIAL))
        return 0;
    if (around && (around->kind == JAIL_MOUNT_PROC || around->kind == JAIL_MOUNT_DEV))
        return 0;
    if (around && streq(around->target, path))
        return host || grant->rank != PLAN_NAMED ? 0 : split(builder, grant, err);
    if (host && host->kind == JAIL_MOUNT_VOLUME && (grant->writable || grant->rank != PLAN_NAMED))
        return 0;
    if (!grant->writable) {
        if (!host || host->kind == JAIL_MOUNT_VOLUME)
            jail_plan_add(builder->plan, JAIL_MOUNT_READ_ONLY, path, path)->no_sockets =
                grant->folder && may_hold_server(builder, path);
        return 0;
    }
    if (!grant->folder)
        return mount_writable_file(builder, grant, around, err);
    if (!can_overlay(builder, path, mount_points))
        return split(builder, grant, err);
    plan_add_volume(builder->plan, path, path, path);
    builder->plan->volumes[builder->plan->volume_count - 1].is_toolchain =
        grant->rank == PLAN_IMPLIED;
    return 0;
}

int plan_mount_grants(struct plan_builder *builder, struct error *err)
{
    AUTO_STRV mount_points = {0};
    for (size_t i = 0; i < builder->grant_count; i++) {
        /* A copy, since splitting a grant adds more behind it. */
        struct plan_grant grant = builder->grants[i];
        if (i && streq(builder->grants[i - 1].path, grant.path))
            continue;
        if (mount_grant(builder, &grant, &mount_points, err) < 0)
            return -1;
        if (builder->plan->volume_count > VOLUMES_MAX || builder->plan->mount_count > MOUNTS_MAX) {
            error_usage(err, "cannot show %s: a jail has at most %d overlays and %d mounts",
                        grant.path, VOLUMES_MAX, MOUNTS_MAX);
            return error_hint(err, "name only the folders that are needed");
        }
    }
    return 0;
}
