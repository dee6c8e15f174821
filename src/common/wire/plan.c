#include "common/wire/plan.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/tool.h"

struct jail_mount *jail_plan_add(struct jail_plan *plan, enum jail_mount_kind kind,
                                 const char *target, const char *source)
{
    struct jail_mount mount = {kind, xstrdup(target), source ? xstrdup(source) : NULL};
    struct jail_mount *place = PUSH(plan->mounts, plan->mount_count);
    for (; place > plan->mounts && path_compare(place[-1].target, mount.target) > 0; place--)
        *place = place[-1];
    *place = mount;
    return place;
}

const struct jail_mount *jail_plan_mount_at(const struct jail_plan *plan, const char *path)
{
    for (size_t i = plan->mount_count; i-- > 0;)
        if (path_below(path, plan->mounts[i].target))
            return &plan->mounts[i];
    return NULL;
}

const struct jail_volume *jail_plan_image(const struct jail_plan *plan)
{
    bool has_root = plan->mount_count && streq(plan->mounts->target, "/");
    return has_root ? &plan->volumes[plan->mounts->volume] : NULL;
}

/* NULL for a path that is the host's own. */
static char *find_below_root(const struct jail_plan *plan, const char *path, int links_left)
{
    const struct jail_mount *mount = jail_plan_mount_at(plan, path);
    if (mount && mount->kind == JAIL_MOUNT_LINK && links_left) {
        AUTO_FREE char *folder = path_parent(mount->target);
        AUTO_FREE char *target = path_absolute(folder, mount->source);
        AUTO_FREE char *onward = path_join(target, path_below(path, mount->target));
        return find_below_root(plan, onward, links_left - 1);
    }
    bool is_own =
        mount && (mount->kind == JAIL_MOUNT_VOLUME
                      ? !plan->volumes[mount->volume].is_toolchain
                      : mount->kind == JAIL_MOUNT_TMPFS || mount->kind == JAIL_MOUNT_FILE ||
                            mount->kind == JAIL_MOUNT_WRITABLE);
    return is_own || path_below(path, JAIL_OWN_FOLDER) ? xasprintf("%s%s", plan->root, path) : NULL;
}

char *jail_plan_locate(const struct jail_plan *plan, const char *path)
{
    enum { MOST_LINKS = 40 };
    bool may_move = plan->root && *path == '/' && !path_below(path, plan->root);
    return (may_move ? find_below_root(plan, path, MOST_LINKS) : NULL) ?: xstrdup(path);
}

void plan_add_volume(struct jail_plan *plan, const char *name, const char *target,
                     const char *source)
{
    jail_plan_add(plan, JAIL_MOUNT_VOLUME, target, source)->volume = plan->volume_count;
    *PUSH(plan->volumes, plan->volume_count) =
        (struct jail_volume){xstrdup(name), source ? xstrdup(source) : NULL};
}

struct jail_generated *plan_add_generated(struct jail_plan *plan, const struct jail_mount *mount,
                                          const char *path)
{
    struct jail_volume *volume = &plan->volumes[mount->volume];
    const char *rest = path_below(path, mount->target);
    size_t at = volume->generated_count;
    while (at && path_compare(volume->generated[at - 1].path, rest) > 0)
        at--;
    if (at && streq(volume->generated[at - 1].path, rest)) {
        buf_free(&volume->generated[at - 1].content);
        return &volume->generated[at - 1];
    }
    (void)PUSH(volume->generated, volume->generated_count);
    struct jail_generated *generated = &volume->generated[at];
    memmove(generated + 1, generated, (volume->generated_count - 1 - at) * sizeof(*generated));
    *generated = (struct jail_generated){.path = xstrdup(rest)};
    return generated;
}

void jail_plan_put_file(struct jail_plan *plan, const char *path, const struct buf *content,
                        mode_t mode)
{
    const struct jail_mount *around = jail_plan_mount_at(plan, path);
    if (around && around->kind == JAIL_MOUNT_VOLUME) {
        struct jail_generated *generated = plan_add_generated(plan, around, path);
        generated->kind = JAIL_GENERATED_FILE;
        generated->mode = mode;
        buf_add(&generated->content, buf_str(content), content->len);
        return;
    }
    struct jail_mount *mount = around && streq(around->target, path)
                                   ? &plan->mounts[around - plan->mounts]
                                   : jail_plan_add(plan, JAIL_MOUNT_FILE, path, NULL);
    free(TAKE(mount->source));
    buf_free(&mount->content);
    mount->kind = JAIL_MOUNT_FILE;
    mount->mode = mode;
    buf_add(&mount->content, buf_str(content), content->len);
}

static size_t find_env(const struct jail_plan *plan, const char *name)
{
    size_t i = 0;
    for (; i < plan->env.len; i++) {
        const char *rest = text_after(plan->env.items[i], name);
        if (rest && *rest == '=')
            break;
    }
    return i;
}

void jail_plan_set_env(struct jail_plan *plan, const char *name, const char *value)
{
    /* The value may lie in the entry that it replaces. */
    char *entry = value ? xasprintf("%s=%s", name, value) : NULL;
    size_t at = find_env(plan, name);
    if (at < plan->env.len)
        strv_remove(&plan->env, at);
    if (entry)
        strv_add_owned(&plan->env, entry);
}

const char *jail_plan_get_env(const struct jail_plan *plan, const char *name)
{
    size_t at = find_env(plan, name);
    return at < plan->env.len ? plan->env.items[at] + strlen(name) + 1 : NULL;
}

static void free_volume(struct jail_volume *volume)
{
    for (size_t i = 0; i < volume->generated_count; i++) {
        free(volume->generated[i].path);
        free(volume->generated[i].reason);
        buf_free(&volume->generated[i].content);
    }
    free(volume->generated);
    free(volume->name);
    free(volume->source);
    strv_free(&volume->base);
}

void jail_plan_free(struct jail_plan *plan)
{
    for (size_t i = 0; i < plan->mount_count; i++) {
        free(plan->mounts[i].target);
        free(plan->mounts[i].source);
        free(plan->mounts[i].reason);
        buf_free(&plan->mounts[i].content);
    }
    for (size_t i = 0; i < plan->volume_count; i++)
        free_volume(&plan->volumes[i]);
    free(plan->mounts);
    free(plan->volumes);
    strv_free(&plan->env);
    free(plan->home);
    free(plan->cwd);
    free(plan->root);
    *plan = (struct jail_plan){0};
}
