/* What a jail gets without the user naming it: the system, toolchains, and what PATH leads to. None
 * of it has to exist, and nothing that the project supplies can add to it. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

/* Whether a real path is one of the user's general folders, or holds one. */
static bool is_too_wide(const struct plan_builder *builder, const char *path, struct strv *general)
{
    const struct strv *names = &builder->policy->host.never_whole;
    if (!general->len) {
        strv_add(general, "/");
        for (size_t i = 0; i < names->len; i++) {
            const char *name = names->items[i];
            AUTO_FREE char *whole =
                plan_may_exist(builder, name) ? plan_expand(builder, name) : NULL;
            char *real = whole ? plan_resolve(builder, whole, NULL) : NULL;
            if (real)
                strv_add_owned(general, real);
        }
    }
    for (size_t i = 0; i < general->len; i++)
        if (path_below(general->items[i], path))
            return true;
    return false;
}

struct finder {
    struct plan_builder *builder;
    struct strv general; /* filled on first use */
    struct strv whole;   /* real paths that the user or the policy asks for as they are */
};

/* What the user could not change on the host needs no overlay. */
static bool deserves_overlay(const char *path, const struct stat *st)
{
    return S_ISDIR(st->st_mode) && (st->st_uid == geteuid() || access(path, W_OK) == 0);
}

/* Returns the real path, or NULL if nothing is there for the jail. */
static char *look_up(struct plan_builder *builder, const char *path, struct stat *st)
{
    if (!path || stat(path, st) < 0 || !(S_ISDIR(st->st_mode) || S_ISREG(st->st_mode)))
        return NULL;
    AUTO_STRV links = {0};
    AUTO_FREE char *real = plan_resolve(builder, path, &links);
    if (!real || plan_is_secret(builder, real, PLAN_CREDENTIAL))
        return NULL;
    for (size_t i = 0; i < links.len; i++)
        strv_add_unique(&builder->links, links.items[i]);
    return plan_in_project(builder, real) ? NULL : TAKE(real);
}

static void grant_system(struct finder *finder, const char *path, bool fixed)
{
    struct stat st;
    AUTO_FREE char *real = look_up(finder->builder, path, &st);
    if (real && !streq(real, "/") &&
        (fixed || !is_too_wide(finder->builder, real, &finder->general)))
        plan_add_grant(finder->builder, real, PLAN_IMPLIED, false, S_ISDIR(st.st_mode));
}

static void grant_systems(struct finder *finder)
{
    const struct strv *system = &finder->builder->policy->host.system;
    for (size_t i = 0; i < system->len; i++) {
        AUTO_STRV paths = {0};
        char *name = system->items[i], *path = NULL;
        /* No image has what the kernel tells of the machine. */
        if (finder->builder->site->image.volume && !path_below(name, "/sys"))
            continue;
        if (strpbrk(name, "*?["))
            plan_glob_paths(finder->builder, &(struct strv){&name, 1}, &paths);
        else if (plan_may_exist(finder->builder, name) &&
                 (path = plan_expand(finder->builder, name)))
            strv_add_owned(&paths, path);
        for (size_t j = 0; j < paths.len; j++)
            grant_system(finder, paths.items[j], *name == '/');
    }
}

/* Caches and stores of packages hold no settings, and far too many files. */
static void add_searched(struct plan_builder *builder, const char *real)
{
    AUTO_FREE char *parent = path_parent(real);
    if (!secret_is_listed(builder->rules.folders, "in_toolchains", path_name(real)) &&
        !strstr(path_name(parent), "cache"))
        strv_add_unique(&builder->toolchains, real);
}

static void grant_toolchain(struct finder *finder, const char *name)
{
    AUTO_FREE char *path =
        plan_may_exist(finder->builder, name) ? plan_expand(finder->builder, name) : NULL;
    struct stat st;
    AUTO_FREE char *real = look_up(finder->builder, path, &st);
    if (!real || is_too_wide(finder->builder, real, &finder->general))
        return;
    /* JAVA_HOME=/usr must not give root an overlay of the whole system. */
    bool is_system = strv_contains(&finder->builder->policy->host.system, real);
    plan_add_grant(finder->builder, real, PLAN_IMPLIED, !is_system && deserves_overlay(real, &st),
                   S_ISDIR(st.st_mode));
    strv_add(&finder->whole, real);
    if (!is_system)
        add_searched(finder->builder, real);
}

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

/* A folder of programs, or the installation around it that they need. A checkout of another project
 * is no installation, and neither is a folder that holds this one. */
static char *widen(struct finder *finder, const char *folder)
{
    const struct strv *marks = &finder->builder->policy->host.install_marks;
    AUTO_FREE char *prefix = path_parent(folder);
    bool marked = false;
    if (streq(path_name(folder), "bin") || streq(path_name(folder), "sbin"))
        for (size_t i = 0; !marked && i < marks->len; i++)
            marked = has_entry(prefix, marks->items[i]);
    if (!marked || has_entry(prefix, ".git") ||
        path_below(finder->builder->site->workspace, prefix) ||
        is_too_wide(finder->builder, prefix, &finder->general))
        return xstrdup(folder);
    bool is_whole = false;
    for (size_t i = 0; i < finder->whole.len; i++)
        is_whole = is_whole || path_below(prefix, finder->whole.items[i]);
    if (!is_whole)
        strv_add_unique(&finder->builder->installations, prefix);
    return TAKE(prefix);
}

static bool is_granted(const struct plan_builder *builder, const char *path, bool or_writable)
{
    for (size_t i = 0; i < builder->grant_count; i++)
        if ((or_writable || !builder->grants[i].writable) &&
            path_below(path, builder->grants[i].path))
            return true;
    return false;
}

/* A bind is far cheaper than an overlay, and nobody installs into a link's target. */
static void grant_link_target(struct finder *finder, const char *link)
{
    struct stat st;
    if (stat(link, &st) < 0 || !S_ISREG(st.st_mode) || !(st.st_mode & 0111))
        return;
    AUTO_FREE char *real = look_up(finder->builder, link, &st);
    if (!real || is_granted(finder->builder, real, true))
        return;
    AUTO_FREE char *folder = path_parent(real);
    AUTO_FREE char *wide = widen(finder, folder);
    bool installation = !streq(wide, folder);
    plan_add_grant(finder->builder, installation ? wide : real, PLAN_IMPLIED, false, installation);
    strv_add_unique(&finder->builder->toolchains, installation ? wide : real);
}

static void grant_link_targets(struct finder *finder, const char *folder)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return;
    for (const struct dirent *entry; (entry = readdir(stream));) {
        if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
            continue;
        AUTO_FREE char *target = fs_read_link(dirfd(stream), entry->d_name);
        /* A link to a neighbour needs nothing that the neighbour does not. */
        if (!target || !strchr(target, '/'))
            continue;
        /* A Nix profile has thousands of links, and all lead into the store. */
        if (*target == '/' && !strstr(target, "/../") && is_granted(finder->builder, target, false))
            continue;
        AUTO_FREE char *link = path_join(folder, entry->d_name);
        grant_link_target(finder, link);
    }
    closedir(stream);
}

static void list_path_roots(const struct plan_builder *builder, struct strv *roots)
{
    const struct strv *names = &builder->policy->host.path_roots;
    for (size_t i = 0; i < names->len; i++) {
        AUTO_FREE char *root = plan_expand(builder, names->items[i]);
        AUTO_FREE char *real = root ? plan_resolve(builder, root, NULL) : NULL;
        if (real) {
            strv_add(roots, root);
            strv_add_unique(roots, real);
        }
    }
}

/* A folder of programs, with the installation around it and what its links lead to. */
static void grant_programs(struct finder *finder, const char *path, struct strv *folders)
{
    struct plan_builder *builder = finder->builder;
    struct stat st;
    AUTO_FREE char *real = look_up(builder, path, &st);
    if (!real || !S_ISDIR(st.st_mode) || is_too_wide(builder, real, &finder->general))
        return;
    strv_add_unique(folders, real);
    AUTO_FREE char *parent = path_parent(real);
    /* A version manager's shims lead to all that lies beside them. */
    if (streq(path_name(real), "shims") && !path_below(builder->site->workspace, parent))
        grant_toolchain(finder, parent);
    AUTO_FREE char *wide = widen(finder, real);
    plan_add_grant(builder, wide, PLAN_IMPLIED, deserves_overlay(real, &st), true);
    if (!streq(path_name(real), "bin") || !strv_contains(&builder->toolchains, parent))
        strv_add_unique(&builder->toolchains, wide);
}

static void grant_path(struct finder *finder)
{
    struct plan_builder *builder = finder->builder;
    const char *value = jail_plan_get_env(builder->plan, "PATH");
    AUTO_STRV entries = {0};
    AUTO_STRV roots = {0};
    AUTO_STRV folders = {0};
    strv_split(&entries, value, strlen(value), ':');
    list_path_roots(builder, &roots);
    for (size_t i = 0; i < entries.len; i++) {
        AUTO_FREE char *entry =
            *entries.items[i] == '/' ? path_absolute("/", entries.items[i]) : NULL;
        bool rooted = false;
        for (size_t j = 0; entry && j < roots.len; j++)
            rooted = rooted || path_below(entry, roots.items[j]);
        if (rooted)
            grant_programs(finder, entry, &folders);
        /* The jail may see it all the same, as in /opt. */
        AUTO_FREE char *real = entry && !rooted ? realpath(entry, NULL) : NULL;
        if (real && !secret_is_listed(builder->rules.folders, "system", real) &&
            !plan_in_project(builder, real) && !is_too_wide(builder, real, &finder->general))
            strv_add_unique(&builder->toolchains, real);
    }
    const char *hooks = git_settings_get(&builder->git, "core.hookspath");
    AUTO_FREE char *hooks_folder =
        hooks && strchr("/~", *hooks) ? plan_expand(builder, hooks) : NULL;
    grant_programs(finder, hooks_folder, &folders);
    for (size_t i = 0; i < folders.len; i++)
        grant_link_targets(finder, folders.items[i]);
}

void plan_grant_implied(struct plan_builder *builder)
{
    struct finder finder = {builder};
    strv_extend(&finder.whole, &builder->named);
    grant_systems(&finder);
    const struct strv *toolchains = &builder->policy->host.toolchains;
    for (size_t i = 0; !builder->site->image.volume && i < toolchains->len; i++)
        grant_toolchain(&finder, toolchains->items[i]);
    if (!builder->site->image.volume)
        grant_path(&finder);
    strv_free(&finder.general);
    strv_free(&finder.whole);
}
