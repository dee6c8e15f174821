/* Paths of another user or group. A copy-up keeps a file's owner and group, and a rootless jail has
 * a mapping for only the user's own, so the kernel refuses with EOVERFLOW. A project that is
 * foreign from the top gets copies that are the user's; a stray path is named once a command has
 * failed. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

enum {
    /* The copies are made in memory at every mount. */
    COPIES_MAX = 50000,
    COPIED_BYTES_MAX = 256 << 20,
    DEPTH_MAX = 128,
    /* Some tens of milliseconds in any tree, and a fraction of one. */
    SEARCHED_MAX = 20000,
    GLANCED_MAX = 100,
    NAMED_MAX = 3,
};

static bool is_foreign(const struct stat *st)
{
    return st->st_uid != geteuid() || st->st_gid != getegid();
}

/* Git never changes an object's file, and does without when it cannot touch one. */
static bool is_git_object(const char *path, const struct stat *st)
{
    return S_ISREG(st->st_mode) && !(st->st_mode & 0222) && strstr(path, "/objects/") &&
           strstr(path, ".git/");
}

static void index_generated(const struct jail_volume *volume, struct table *generated)
{
    for (size_t i = 0; i < volume->generated_count; i++)
        table_put(generated, volume->generated[i].path, &volume->generated[i]);
}

struct scan {
    const struct jail_plan *plan;
    const struct jail_mount *mount;
    struct table generated;
    struct strv foreign;
    size_t entries;
    uint64_t bytes;
};

/* Returns false once the tree is past the limits. */
static bool scan_folder(struct scan *scan, const char *folder, int depth)
{
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, folder, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        struct stat st;
        if (table_has(&scan->generated, path_below(path, scan->mount->target)) ||
            jail_plan_mount_at(scan->plan, path) != scan->mount || lstat(path, &st) < 0 ||
            is_git_object(path, &st))
            continue;
        if (is_foreign(&st) && (S_ISLNK(st.st_mode) || access(path, R_OK) == 0)) {
            strv_add(&scan->foreign, path);
            scan->bytes += S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0;
        }
        if (++scan->entries > COPIES_MAX || scan->bytes > COPIED_BYTES_MAX ||
            (S_ISDIR(st.st_mode) && depth < DEPTH_MAX && !scan_folder(scan, path, depth + 1)))
            return false;
    }
    return true;
}

static bool is_foreign_path(const char *path)
{
    struct stat st;
    return path && stat(path, &st) == 0 && is_foreign(&st);
}

void plan_own_project(struct plan_builder *builder)
{
    const struct jail_site *site = builder->site;
    if (!is_foreign_path(site->workspace) && !is_foreign_path(site->common_dir))
        return;
    struct jail_plan *plan = builder->plan;
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct jail_mount *mount = &plan->mounts[i];
        if (mount->kind != JAIL_MOUNT_VOLUME || !plan_in_project(builder, mount->target))
            continue;
        struct scan scan = {plan, mount};
        index_generated(&plan->volumes[mount->volume], &scan.generated);
        /* All or nothing: a project that works in part is harder to make sense of. */
        bool fits = scan_folder(&scan, mount->target, 0);
        for (size_t j = 0; fits && j < scan.foreign.len; j++)
            plan_add_generated(plan, mount, scan.foreign.items[j])->kind = JAIL_GENERATED_OWN;
        table_free(&scan.generated);
        strv_free(&scan.foreign);
    }
}

struct search {
    const char *workspace;
    struct table generated;
    struct strv folders; /* still to be read from `next` on, the shallowest first */
    size_t next;
    size_t entries;
    size_t entries_max;
    struct strv found; /* the first few */
    size_t found_count;
    bool other_owner;
    gid_t group; /* of the first */
};

/* A foreign folder stands for all that it holds. */
static void look_at(struct search *search, const char *folder, const char *name,
                    const struct stat *st)
{
    if (!is_foreign(st) && !S_ISDIR(st->st_mode))
        return;
    AUTO_FREE char *path = path_join(folder, name);
    const struct jail_generated *generated =
        table_get(&search->generated, path_below(path, search->workspace));
    if (generated || !is_foreign(st) || is_git_object(path, st)) {
        if (S_ISDIR(st->st_mode) && (!generated || generated->kind == JAIL_GENERATED_OWN))
            strv_add_owned(&search->folders, TAKE(path));
        return;
    }
    if (!search->found_count++)
        search->group = st->st_gid;
    search->other_owner = search->other_owner || st->st_uid != geteuid();
    if (search->found.len < NAMED_MAX)
        strv_add_owned(&search->found, TAKE(path));
}

static void search_from(struct search *search, const char *start, const char *skipped)
{
    strv_add(&search->folders, start);
    while (search->next < search->folders.len && search->entries < search->entries_max) {
        const char *folder = search->folders.items[search->next++];
        DIR *stream = skipped && streq(folder, skipped) ? NULL : opendir(folder);
        if (!stream)
            continue;
        for (const struct dirent *entry;
             search->entries++ < search->entries_max && (entry = readdir(stream));) {
            struct stat st;
            if (!streq(entry->d_name, ".") && !streq(entry->d_name, "..") &&
                fstatat(dirfd(stream), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
                look_at(search, folder, entry->d_name, &st);
        }
        closedir(stream);
    }
}

static char *describe(const struct search *search)
{
    struct buf text = {0};
    for (size_t i = 0; i < search->found.len; i++)
        buf_printf(&text, "%s%s", i ? ", " : "",
                   path_below(search->found.items[i], search->workspace));
    if (search->found_count > search->found.len)
        buf_printf(&text, " and %zu more", search->found_count - search->found.len);
    const struct group *group = search->other_owner ? NULL : getgrgid(search->group);
    buf_add_str(&text, search->found_count == 1 ? " belongs to " : " belong to ");
    if (group)
        buf_printf(&text, "the group %s", group->gr_name);
    else
        buf_add_str(&text, search->other_owner ? "another user" : "another group");
    buf_add_str(&text, "; in a jail, changing such a path fails with \"Value too large for defined "
                       "data type\"\nhint: on the host, run: ");
    if (search->other_owner)
        buf_printf(&text, "%schown -hR %u:%u ", geteuid() ? "sudo " : "", geteuid(), getegid());
    else
        buf_printf(&text, "chgrp -hR %u ", getegid());
    text_add_shell_word(&text,
                        search->found_count == 1 ? search->found.items[0] : search->workspace);
    if (group && is_foreign_path(search->workspace))
        buf_printf(&text, "\nhint: or keep the group, and run cordon after: newgrp %s",
                   group->gr_name);
    return buf_take(&text);
}

char *jail_plan_explain_owners(const struct jail_plan *plan, bool thorough)
{
    struct search search = {plan->volumes[0].source,
                            .entries_max = thorough ? SEARCHED_MAX : GLANCED_MAX};
    index_generated(&plan->volumes[0], &search.generated);
    const char *below = path_below(plan->cwd, search.workspace);
    if (below && *below) {
        AUTO_FREE char *parent = path_parent(plan->cwd);
        struct stat st;
        if (lstat(plan->cwd, &st) == 0 && is_foreign(&st) && !table_has(&search.generated, below))
            look_at(&search, parent, path_name(plan->cwd), &st);
        else
            search_from(&search, plan->cwd, NULL);
    }
    if (!search.found_count)
        search_from(&search, search.workspace, below && *below ? plan->cwd : NULL);
    char *text = search.found_count ? describe(&search) : NULL;
    table_free(&search.generated);
    strv_free(&search.folders);
    strv_free(&search.found);
    return text;
}
