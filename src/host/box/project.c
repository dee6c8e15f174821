#include "host/box/project.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/commits.h"
#include "host/box/store.h"
#include "host/box/sweep.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

/* musl has it only from 1.2.5. */
#ifndef STATX_BTIME
#include <linux/stat.h>
#define statx(...) syscall(SYS_statx, __VA_ARGS__)
#endif

#define RECORD "project"

/* Inode numbers are used again, so the time of birth goes with them. The id is "" for a folder that
 * is not there, on a file system that keeps neither for good, and where a container refuses
 * statx(). */
static int identify(const char *path, char **id, struct error *err)
{
    struct statx st = {0};
    struct statfs fs = {0};
    if (path &&
        (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &st) < 0 || statfs(path, &fs) < 0) &&
        errno != ENOENT && errno != ENOTDIR && errno != EACCES && errno != ENOSYS && errno != EPERM)
        return error_sys(err, "cannot look at %s", path);
    bool lasts = st.stx_mask & STATX_BTIME && fs.f_type != OVERLAYFS_SUPER_MAGIC;
    *id = lasts ? xasprintf("%llx-%llx-%x", (unsigned long long)st.stx_ino,
                            (unsigned long long)st.stx_btime.tv_sec, st.stx_btime.tv_nsec)
                : xstrdup("");
    return 0;
}

static int describe(const char *store, const struct workspace *workspace, cJSON **out,
                    struct error *err)
{
    const char *const folders[][2] = {
        {"store", store}, {"folder", workspace->root}, {"git", workspace->common_dir}};
    struct statfs fs = {0};
    statfs(workspace->root, &fs);
    AUTO_FREE char *disk =
        xasprintf("%llx", (unsigned long long)hash_bytes(&fs.f_fsid, sizeof(fs.f_fsid)));
    *out = cJSON_CreateObject();
    json_add_string(*out, "disk", disk);
    /* git writes this file once. Its time tells clones apart, and goes along to another disk. */
    AUTO_FREE char *description = path_join(workspace->root, ".git/description");
    struct stat st;
    AUTO_FREE char *made = stat(description, &st) < 0
                               ? NULL
                               : xasprintf("%llx", (unsigned long long)clock_ns_of(st.st_mtim));
    json_add_string(*out, "clone", made);
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        AUTO_FREE char *id = NULL;
        if (identify(folders[i][1], &id, err) < 0)
            return -1;
        json_add_string(*out, folders[i][0], id);
    }
    return 0;
}

/* Leaves NULL if there is none, or a power cut has left it empty. */
static int read_record(const char *store, cJSON **out, struct error *err)
{
    AUTO_FREE char *path = path_join(store, RECORD);
    AUTO_ERROR cause = {0};
    if (json_read_file(AT_FDCWD, path, FS_REGULAR_MAX, out, &cause) < 0 && cause.code &&
        cause.code != ENOENT && cause.code != ENOTDIR)
        return error_move(err, &cause);
    return 0;
}

static const char *id_in(const cJSON *record, const char *key)
{
    const char *id = json_get_string(record, key);
    return id ? id : "";
}

static bool agree(const cJSON *then, const cJSON *now, const char *key)
{
    return streq(id_in(then, key), id_in(now, key));
}

/* Once the store itself has been copied, as by restoring a backup, its ids say nothing. */
static bool is_known_same(const cJSON *then, const cJSON *now, const char *key)
{
    return agree(then, now, "store") && *id_in(now, key) && agree(then, now, key);
}

/* A repository is known by its commits, so a new clone is the same project. Returns 1 or 0. */
static int is_same_project(const cJSON *then, const cJSON *now, const struct workspace *workspace,
                           struct error *err)
{
    const cJSON *commits = json_get(then, "commits"), *commit = NULL;
    /* A plain folder that has been moved to another disk has nothing to be known by. */
    if (!workspace->common_dir && !cJSON_GetArraySize(commits) && !agree(then, now, "disk"))
        return 1;
    if (!workspace->common_dir || !cJSON_GetArraySize(commits))
        return !agree(then, now, "store") || !*id_in(then, "folder") || !*id_in(now, "folder") ||
               agree(then, now, "folder");
    int found = is_known_same(then, now, "git");
    cJSON_ArrayForEach(commit, commits)
        if (!found && cJSON_IsString(commit))
            found = box_commits_has(workspace, commit->valuestring, err);
    return found;
}

/* If this fails, as on a full disk, the next command tries again. */
static void update_record(const char *store, const cJSON *then, cJSON *now,
                          const struct workspace *workspace)
{
    const cJSON *known = json_get(then, "commits");
    bool is_current = then && agree(then, now, "store") && agree(then, now, "disk") &&
                      agree(then, now, "folder") && agree(then, now, "git");
    if (is_current && cJSON_GetArraySize(known))
        return;
    AUTO_STRV commits = {0};
    box_commits_sample(workspace, &commits);
    if (is_current && !commits.len)
        return;
    json_add(now, "commits",
             commits.len
                 ? cJSON_CreateStringArray((const char *const *)commits.items, (int)commits.len)
             : known ? cJSON_Duplicate(known, true)
                     : cJSON_CreateArray());
    AUTO_FREE char *path = path_join(store, RECORD);
    AUTO_BUF text = {0};
    json_print(&text, now);
    fs_replace_file(AT_FDCWD, path, text.data, text.len, 0600, false, NULL);
}

static int move_store(const char *from, const char *to, struct error *err)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    if (box_store_open(from, false, &store, err) < 0)
        return -1;
    AUTO_FD hold = box_store_hold(&store, true, err);
    int is_busy = hold < 0 ? -1 : box_any_is_busy(&store, err);
    if (is_busy <= 0)
        return is_busy < 0 ? -1 : box_store_move(&store, to, err);
    error_code(err, EBUSY, "a box that was started in %s is still running", from);
    return error_hint(err, "its project has been moved or replaced; try again once it has ended");
}

/* It becomes the store of a workspace that is gone, which the project can still claim. */
static int set_aside(const char *root, struct error *err)
{
    AUTO_FREE char *unique = fs_random_name(6);
    AUTO_FREE char *former = xasprintf("%s.replaced-%s", root, unique);
    if (move_store(root, former, err) < 0)
        return -1;
    remark(
        "the boxes of the project that was in %s before have been set aside\n"
        "hint: a cordon command in that project brings them back; 'cordon gc --gone' deletes them",
        root);
    return 0;
}

/* A move to another disk is a copy and a deletion. */
static bool was_copied_away(const char *former, const cJSON *then, const cJSON *now)
{
    return *id_in(now, "clone") && agree(then, now, "clone") &&
           cJSON_GetArraySize(json_get(then, "commits")) && access(former, F_OK) < 0 &&
           errno == ENOENT;
}

/* Returns 1 if `former`'s store was made for the folder that is now the workspace's. */
static int was_renamed(const char *state, const char *former, const struct workspace *workspace,
                       struct error *err)
{
    AUTO_FREE char *store = box_store_folder(state, former);
    AUTO_FREE char *in_its_place = NULL;
    AUTO_JSON *then = NULL;
    AUTO_JSON *now = NULL;
    if (read_record(store, &then, err) < 0 || describe(store, workspace, &now, err) < 0)
        return -1;
    if (!is_known_same(then, now, "folder"))
        return was_copied_away(former, then, now) && workspace->common_dir
                   ? is_same_project(then, now, workspace, err)
                   : 0;
    /* A bind mount gives one folder two paths. */
    if (identify(former, &in_its_place, err) < 0)
        return -1;
    return streq(in_its_place, id_in(now, "folder")) ? 0
                                                     : is_same_project(then, now, workspace, err);
}

/* Returns 1 if the workspace's store lay under another path, and has been moved here. */
static int bring_store(const char *state, const struct workspace *workspace, bool is_taken,
                       struct error *err)
{
    AUTO_STRV roots = {0};
    if (box_store_list(&roots, err) < 0)
        return -1;
    for (size_t i = 0; i < roots.len; i++) {
        int found = was_renamed(state, roots.items[i], workspace, err);
        if (!found)
            continue;
        if (found < 0 || (is_taken && set_aside(workspace->root, err) < 0) ||
            move_store(roots.items[i], workspace->root, err) < 0)
            return -1;
        remark("this project has moved, and its boxes have come along from %s", roots.items[i]);
        return 1;
    }
    return 0;
}

/* Returns 1 if the store is the workspace's, or 0 if it is another project's. */
static int check_store(const char *store, const struct workspace *workspace, bool takes_over,
                       struct error *err)
{
    AUTO_JSON *then = NULL;
    AUTO_JSON *now = NULL;
    if (read_record(store, &then, err) < 0 || describe(store, workspace, &now, err) < 0)
        return -1;
    int is_same = is_same_project(then, now, workspace, err);
    /* The folder that was here may only have moved, and a look at its boxes must not take them. */
    bool is_other_copy =
        agree(then, now, "store") && *id_in(then, "folder") && !agree(then, now, "folder");
    if (is_same == 1 && is_other_copy && takes_over)
        remark("the boxes of an earlier copy of this project at %s now belong to this one",
               workspace->root);
    if (is_same == 1 && (!is_other_copy || takes_over))
        update_record(store, then, now, workspace);
    return is_same;
}

int box_project_claim(const struct workspace *workspace, bool create, struct error *err)
{
    AUTO_FREE char *state = NULL;
    if (box_state_folder(false, &state, err) < 0)
        return -1;
    AUTO_FREE char *folder = box_store_folder(state, workspace->root);
    bool is_taken = box_store_has(workspace->root, "layers");
    int is_own = is_taken ? check_store(folder, workspace, create, err) : 0;
    if (is_own == 0)
        is_own = bring_store(state, workspace, is_taken, err);
    if (is_own != 0 || (!is_taken && !create))
        return is_own < 0 ? -1 : 0;
    if (!create) {
        error_code(err, ESTALE, "the boxes of %s belong to another project that was there before",
                   workspace->root);
        return error_hint(err,
                          "'cordon run' sets them aside and starts afresh\n"
                          "if this is the same project after all, remove %s/" RECORD,
                          folder);
    }
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    if ((is_taken && set_aside(workspace->root, err) < 0) ||
        box_store_open(workspace->root, true, &store, err) < 0)
        return -1;
    return check_store(store.folder, workspace, true, err) < 0 ? -1 : 0;
}

int box_project_follow(const char *root, struct error *err)
{
    AUTO_FREE char *state = NULL;
    if (box_state_folder(false, &state, err) < 0)
        return -1;
    AUTO_FREE char *above = xstrdup(root);
    for (char *slash; (slash = strrchr(above, '/'));) {
        const char *rest = root + strlen(above);
        *slash = '\0';
        AUTO_STRV names = {0};
        fs_list(AT_FDCWD, *above ? above : "/", &names, NULL);
        for (size_t i = 0; i < names.len; i++) {
            AUTO_FREE char *path = xasprintf("%s/%s%s", above, names.items[i], rest);
            AUTO_FREE char *real = realpath(path, NULL);
            int found = real ? was_renamed(state, root, &(struct workspace){.root = real}, err) : 0;
            if (found < 0 || (found && move_store(root, real, err) < 0))
                return -1;
            if (found) {
                remark("%s is now %s, and its boxes have gone along", root, real);
                return 1;
            }
        }
    }
    return 0;
}
