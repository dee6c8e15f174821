/* From the paths of a policy to the real ones, and the links between them. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/policy/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

enum { LINKS_MAX = 40, HOME_NAMES_MAX = 400 };

void plan_list_home(struct plan_builder *builder)
{
    DIR *stream = builder->host_home ? opendir(builder->host_home) : NULL;
    if (!stream)
        return;
    const struct dirent *entry = NULL;
    do {
        errno = 0;
        if ((entry = readdir(stream)))
            table_put(&builder->home_names, entry->d_name, NULL);
    } while (entry && builder->home_names.len < HOME_NAMES_MAX);
    if (entry || errno) {
        table_free(&builder->home_names);
        builder->home_names = (struct table){0};
    }
    closedir(stream);
}

bool plan_may_exist(const struct plan_builder *builder, const char *path)
{
    const char *rest = builder->home_names.len ? text_after(path, "~/") : NULL;
    size_t len = rest ? strcspn(rest, "/") : 0;
    return !len || strcspn(rest, "*?[\\") < len || table_find(&builder->home_names, rest, len);
}

char *plan_expand(const struct plan_builder *builder, const char *path)
{
    if (*path != '~')
        return policy_expand_path(path);
    return builder->same_home ? path_absolute(builder->host_home, path + 1 + strspn(path + 1, "/"))
                              : NULL;
}

bool plan_in_project(const struct plan_builder *builder, const char *path)
{
    const struct jail_site *site = builder->site;
    return path_below(path, site->workspace) ||
           (site->common_dir && path_below(path, site->common_dir));
}

char *plan_resolve(const struct plan_builder *builder, const char *path, struct strv *links)
{
    AUTO_BUF real = {0};
    AUTO_FREE char *pending = xstrdup(path);
    const char *rest = pending;
    for (int followed = 0; *(rest += strspn(rest, "/"));) {
        size_t len = strcspn(rest, "/"), before = real.len;
        const char *name = rest;
        rest += len;
        if (len <= 2 && strspn(name, ".") >= len) {
            if (len == 2 && real.len)
                buf_truncate(&real, (size_t)(path_name(real.data) - real.data) - 1);
            continue;
        }
        buf_add_char(&real, '/');
        buf_add(&real, name, len);
        /* The workspace's own path is known to hold no link. */
        if (path_below(builder->site->workspace, real.data) ||
            table_has(builder->not_links, real.data))
            continue;
        AUTO_FREE char *target = fs_read_link(AT_FDCWD, real.data);
        if (!target) {
            table_put(builder->not_links, real.data, NULL);
            continue;
        }
        if (++followed > LINKS_MAX || plan_in_project(builder, real.data)) {
            errno = followed > LINKS_MAX ? ELOOP : EXDEV;
            return NULL;
        }
        if (links)
            strv_add_unique(links, real.data);
        buf_truncate(&real, *target == '/' ? 0 : before);
        char *next = xasprintf("%s%s", target, rest);
        free(pending);
        rest = pending = next;
    }
    return real.len ? buf_take(&real) : xstrdup("/");
}

char *plan_resolve_parent(const struct plan_builder *builder, const char *path, struct strv *links)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real = plan_resolve(builder, parent, links);
    return real ? path_join(real, path_name(path)) : NULL;
}

const struct jail_mount *plan_host_mount(const struct plan_builder *builder, const char *path)
{
    const struct jail_mount *mount = jail_plan_mount_at(builder->plan, path);
    bool from_host = mount && (mount->kind == JAIL_MOUNT_READ_ONLY ||
                               (mount->kind == JAIL_MOUNT_VOLUME && mount->source));
    return from_host ? mount : NULL;
}

/* At the path or below it. */
static bool has_generated(const struct jail_plan *plan, const struct jail_mount *mount,
                          const char *path)
{
    const struct jail_volume *volume = &plan->volumes[mount->volume];
    for (size_t i = 0; i < volume->generated_count; i++)
        if (path_below(volume->generated[i].path, path_below(path, mount->target)))
            return true;
    return false;
}

void plan_place_links(struct plan_builder *builder)
{
    for (size_t i = 0; i < builder->links.len; i++) {
        const char *path = builder->links.items[i];
        /* The host's /lib may be a link where the image's holds its C library. */
        if (builder->site->image.volume && strv_contains(&builder->policy->host.system, path))
            continue;
        const struct jail_mount *around = jail_plan_mount_at(builder->plan, path);
        bool in_home = around && around->kind == JAIL_MOUNT_VOLUME && !around->source;
        if (around &&
            (streq(around->target, path) || !(in_home || around->kind == JAIL_MOUNT_TMPFS)))
            continue;
        AUTO_FREE char *target = fs_read_link(AT_FDCWD, path);
        if (target && in_home && !has_generated(builder->plan, around, path)) {
            struct jail_generated *generated = plan_add_generated(builder->plan, around, path);
            generated->kind = JAIL_GENERATED_LINK;
            buf_add_str(&generated->content, target);
        } else if (target && !in_home) {
            jail_plan_add(builder->plan, JAIL_MOUNT_LINK, path, target);
        }
    }
}
