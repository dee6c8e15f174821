/* The renames that put each group in place, or take it back. */
#include "review/apply/work.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A group's three names, which share a folder. */
struct site {
    int parent;
    const char *name;
    const char *staged;
    const char *displaced;
    char *paths[2];
};

#define AUTO_SITE CLEANUP(close_site) struct site

static struct site open_site(const struct review_work *work, const struct review_group *group)
{
    const char *path = work->record->steps[group->top].path;
    char *staged = review_work_path(work, group, group->top, REVIEW_STAGED);
    char *displaced = review_work_path(work, group, group->top, REVIEW_DISPLACED);
    return (struct site){fs_open_parent(work->root, path),
                         path_name(path),
                         path_name(staged),
                         path_name(displaced),
                         {staged, displaced}};
}

static void close_site(struct site *site)
{
    fd_close(&site->parent);
    free(site->paths[0]);
    free(site->paths[1]);
}

/* Like the next, this returns 1, 0, or -1 with errno set. */
static int exists(int dir, const char *name, struct stat *st)
{
    return fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) == 0 ? 1 : errno == ENOENT ? 0 : -1;
}

/* Whether a group's old or new content, and nothing more, is at a place. */
static int is_at(const struct review_work *work, const struct review_group *group, bool old,
                 enum review_place place)
{
    size_t listed = 0, expected = 0;
    for (size_t i = group->top; i < group->end; i++) {
        const struct review_step *step = &work->record->steps[i];
        const struct review_side *side = old ? &step->old : &step->new;
        if (side->node.type == BOX_ABSENT && i != group->top)
            continue;
        AUTO_FREE char *path = review_work_path(work, group, i, place);
        struct review_version found;
        struct stat st;
        if (review_version_on_disk(work->root, path, &found, &st, NULL) < 0)
            return -1;
        if (found.node.type != side->node.type)
            return 0;
        expected += i != group->top;
        if (side->node.type == BOX_FOLDER) {
            AUTO_STRV names = {0};
            AUTO_FD fd = fs_open_beneath(work->root, path, O_PATH | O_DIRECTORY, 0);
            if (fd < 0 || fs_list(fd, "", &names, NULL) < 0)
                return -1;
            listed += names.len;
        } else if (side->node.type != BOX_ABSENT) {
            /* Our own rename moves the ctime, and on OverlayFS may change the inode. */
            bool moved = place == REVIEW_DISPLACED;
            if ((!moved && st.st_ino != side->stamp.inode) || found.node.size != side->node.size ||
                found.node.mode != side->node.mode ||
                clock_ns_of(st.st_mtim) != side->stamp.mtime_ns ||
                (!moved && side->stamp.ctime_ns && clock_ns_of(st.st_ctim) != side->stamp.ctime_ns))
                return 0;
        }
    }
    return listed == expected;
}

/* NFS and many FUSE file systems take no flags. */
static bool is_unsupported(int code)
{
    return code == EINVAL || code == ENOSYS || code == EOPNOTSUPP;
}

static int rename_to_free(int from_dir, const char *from, int to_dir, const char *to)
{
    if (renameat2(from_dir, from, to_dir, to, RENAME_NOREPLACE) == 0)
        return 0;
    struct stat st;
    if (!is_unsupported(errno))
        return -1;
    int is_taken = exists(to_dir, to, &st);
    if (is_taken <= 0)
        return is_taken < 0 ? -1 : renameat(from_dir, from, to_dir, to);
    errno = EEXIST;
    return -1;
}

/* A rename that replaces nothing. A folder goes entry by entry where it cannot go whole, as in a
 * container whose files are on OverlayFS, and where a crash left a part of it at `to` already. */
static int move(int from_dir, const char *from, int to_dir, const char *to)
{
    if (rename_to_free(from_dir, from, to_dir, to) == 0)
        return 0;
    int code = errno;
    struct stat st, other;
    if ((code != EXDEV && code != EEXIST) || exists(from_dir, from, &st) != 1)
        return -1;
    int is_taken = exists(to_dir, to, &other);
    if (is_taken < 0)
        return -1;
    if (!S_ISDIR(st.st_mode) || (is_taken && !S_ISDIR(other.st_mode))) {
        errno = code;
        return -1;
    }
    bool made = mkdirat(to_dir, to, 0700) == 0;
    if (!made && errno != EEXIST)
        return -1;
    AUTO_FD source = fs_open_beneath(from_dir, from, O_RDONLY | O_DIRECTORY, 0);
    AUTO_FD target = fs_open_beneath(to_dir, to, O_RDONLY | O_DIRECTORY, 0);
    AUTO_STRV names = {0};
    if (source < 0 || target < 0 || (made && fchmod(target, st.st_mode & 07777) < 0) ||
        fs_list(source, "", &names, NULL) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++)
        if (move(source, names.items[i], target, names.items[i]) < 0)
            return -1;
    return unlinkat(from_dir, from, AT_REMOVEDIR);
}

static int swap_names(const struct site *site, bool has_old, bool has_new)
{
    int dir = site->parent;
    if (has_old && has_new) {
        /* An exchange leaves no moment at which the path is missing. */
        if (renameat2(dir, site->staged, dir, site->name, RENAME_EXCHANGE) == 0)
            return rename_to_free(dir, site->staged, dir, site->displaced);
        if (!is_unsupported(errno) && errno != EXDEV)
            return -1;
    }
    if (has_old && move(dir, site->name, dir, site->displaced) < 0)
        return -1;
    return has_new ? rename_to_free(dir, site->staged, dir, site->name) : 0;
}

static int changed_meanwhile(const char *path, struct error *err)
{
    error_code(err, EAGAIN, "%s changed on the host just now", path);
    return error_hint(err, "run the command again");
}

static int check_old_content(const struct review_work *work, enum review_place place,
                             struct error *err)
{
    for (struct review_group group = {0}; review_work_next(work, &group);) {
        const char *path = work->record->steps[group.top].path;
        int is_there = is_at(work, &group, true, place);
        if (is_there <= 0)
            return is_there < 0 ? error_sys(err, "cannot look at %s", path)
                                : changed_meanwhile(path, err);
    }
    return 0;
}

int review_work_swap(struct review_work *work, struct error *err)
{
    const struct review_step *steps = work->record->steps;
    if (check_old_content(work, REVIEW_IN_PLACE, err) < 0)
        return -1;
    for (struct review_group group = {0}; review_work_next(work, &group);) {
        const struct review_step *top = &steps[group.top];
        AUTO_SITE site = open_site(work, &group);
        if (site.parent < 0 || swap_names(&site, top->old.node.type != BOX_ABSENT,
                                          top->new.node.type != BOX_ABSENT) < 0)
            return errno == EEXIST || errno == ENOENT
                       ? changed_meanwhile(top->path, err)
                       : error_sys(err, "cannot put %s in place", top->path);
    }
    /* Only now that no name leads to the old content can an edit no longer slip in after the look.
     */
    return check_old_content(work, REVIEW_DISPLACED, err);
}

/* The user has worked on the path since the crash, so both versions must stay. */
static int set_aside(const struct review_work *work, const struct site *site, const char *path)
{
    AUTO_FREE char *name = xasprintf("%.200s.before-apply-%s", site->name, work->record->tag);
    if (rename_to_free(site->parent, site->displaced, site->parent, name) < 0)
        return -1;
    remark("%s was edited after an apply broke off, and stays; what it replaced is now %s", path,
           name);
    return 0;
}

static int unswap_group(const struct review_work *work, const struct review_group *group)
{
    const struct review_step *top = &work->record->steps[group->top];
    AUTO_SITE site = open_site(work, group);
    int dir = site.parent;
    if (dir < 0)
        return box_access_found_nothing() ? 0 : -1;
    struct stat st;
    int is_staged = exists(dir, site.staged, &st);
    if (is_staged < 0)
        return -1;
    /* After an exchange, the staged name holds the old content. */
    if (is_staged && st.st_ino != top->new.stamp.inode) {
        if (rename_to_free(dir, site.staged, dir, site.displaced) < 0)
            return -1;
        is_staged = 0;
    }
    int is_placed = top->new.node.type != BOX_ABSENT && !is_staged
                        ? is_at(work, group, false, REVIEW_IN_PLACE)
                        : 0;
    if (is_placed < 0 || (is_placed && rename_to_free(dir, site.name, dir, site.staged) < 0))
        return -1;
    int is_displaced = exists(dir, site.displaced, &st);
    if (is_displaced <= 0)
        return is_displaced;
    if (move(dir, site.displaced, dir, site.name) == 0)
        return 0;
    return errno == EEXIST ? set_aside(work, &site, top->path) : -1;
}

int review_work_unswap(struct review_work *work, struct error *err)
{
    for (struct review_group group = {0}; review_work_next(work, &group);)
        if (unswap_group(work, &group) < 0)
            return error_sys(err, "cannot put %s back", work->record->steps[group.top].path);
    return review_work_flush(work, err);
}

int review_work_clear(struct review_work *work, bool committed, struct error *err)
{
    int result = 0;
    for (struct review_group group = {0}; review_work_next(work, &group);) {
        AUTO_SITE site = open_site(work, &group);
        const char *name = committed ? site.displaced : site.staged;
        struct stat st;
        int found = site.parent >= 0 ? exists(site.parent, name, &st) : -1;
        /* A folder that shuts its owner out got its mode after an earlier try had cleared it. */
        if (found < 0 && (box_access_found_nothing() || errno == EACCES))
            continue;
        if (found && (found < 0 || fs_remove_tree(site.parent, name, NULL) < 0) && result == 0)
            result = error_sys(err, "cannot remove %s", site.paths[committed]);
    }
    /* Innermost first, since a mode may shut the way to what is below. */
    for (size_t i = work->record->count; result == 0 && i-- > 0;) {
        const struct review_step *step = &work->record->steps[i];
        const struct box_node *node = committed ? &step->new.node : &step->old.node;
        bool stays = step->old.node.type == step->new.node.type;
        bool due = (node->mode & S_IRWXU) != S_IRWXU || (committed && stays);
        if (node->type == BOX_FOLDER && (committed || stays) && due &&
            review_work_chmod(work, step->path, node->mode) < 0 && !box_access_found_nothing() &&
            errno != EACCES)
            result = error_sys(err, "cannot set the mode of %s", step->path);
    }
    return result < 0 ? -1 : review_work_flush(work, err);
}
