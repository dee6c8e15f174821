/* Explains EOVERFLOW. A copy-up keeps a file's owner and group, and a rootless jail has a mapping
 * for only the user's own. */
#include "jail/plan.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

/* Keeps the search to some tens of milliseconds in any tree. */
enum { ENTRIES_MAX = 20000, NAMED_MAX = 3 };

struct search {
    struct strv folders; /* still to be read from `next` on, the shallowest first */
    size_t next;
    size_t entries;
    struct strv found; /* the first few */
    size_t found_count;
    bool other_owner;
    gid_t group; /* of the first */
};

/* A folder that is foreign stands for all that it holds. */
static void look_at(struct search *search, const char *folder, const char *name,
                    const struct stat *st)
{
    if (st->st_uid == geteuid() && st->st_gid == getegid()) {
        if (S_ISDIR(st->st_mode))
            strv_add_owned(&search->folders, path_join(folder, name));
        return;
    }
    if (!search->found_count++)
        search->group = st->st_gid;
    search->other_owner = search->other_owner || st->st_uid != geteuid();
    if (search->found.len < NAMED_MAX)
        strv_add_owned(&search->found, path_join(folder, name));
}

static void search_from(struct search *search, const char *start, const char *skipped)
{
    strv_add(&search->folders, start);
    while (search->next < search->folders.len && search->entries < ENTRIES_MAX) {
        const char *folder = search->folders.items[search->next++];
        DIR *stream = skipped && streq(folder, skipped) ? NULL : opendir(folder);
        if (!stream)
            continue;
        for (const struct dirent *entry;
             search->entries < ENTRIES_MAX && (entry = readdir(stream));) {
            struct stat st;
            search->entries++;
            if (!streq(entry->d_name, ".") && !streq(entry->d_name, "..") &&
                fstatat(dirfd(stream), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
                look_at(search, folder, entry->d_name, &st);
        }
        closedir(stream);
    }
}

static char *describe(const struct search *search, const char *workspace)
{
    struct buf text = {0};
    for (size_t i = 0; i < search->found.len; i++) {
        buf_add_str(&text, i ? ", " : "");
        buf_add_str(&text, path_below(search->found.items[i], workspace));
    }
    if (search->found_count > search->found.len)
        buf_printf(&text, " and %zu more", search->found_count - search->found.len);
    const struct group *group = getgrgid(search->group);
    buf_add_str(&text, search->found_count == 1 ? " belongs to " : " belong to ");
    if (search->other_owner)
        buf_add_str(&text, "another user");
    else if (group)
        buf_printf(&text, "the group %s", group->gr_name);
    else
        buf_printf(&text, "the group %u", search->group);
    buf_add_str(&text, "; in a jail, changing such a path fails with \"Value too large for defined "
                       "data type\"\nhint: on the host, run: ");
    if (search->other_owner)
        buf_printf(&text, "sudo chown -hR %u:%u ", geteuid(), getegid());
    else
        buf_printf(&text, "chgrp -hR %u ", getegid());
    text_add_shell_word(&text, search->found_count == 1 ? search->found.items[0] : workspace);
    if (!search->other_owner && group)
        buf_printf(&text,
                   "\nhint: or, if the whole project has that group, run cordon after: newgrp %s",
                   group->gr_name);
    return buf_take(&text);
}

char *jail_plan_explain_owners(const struct jail_plan *plan)
{
    const char *workspace = plan->volumes[0].source;
    struct search search = {0};
    bool below = !streq(plan->cwd, workspace);
    if (below)
        search_from(&search, plan->cwd, NULL);
    search_from(&search, workspace, below ? plan->cwd : NULL);
    char *text = search.found_count ? describe(&search, workspace) : NULL;
    strv_free(&search.folders);
    strv_free(&search.found);
    return text;
}
