/* Which entries of an upper layer are no change, and go. */
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "host/box/layers/scan_walk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool has_own_attributes(int fd)
{
    ssize_t len = flistxattr(fd, NULL, 0);
    AUTO_FREE char *names = xmalloc(len > 0 ? (size_t)len : 0);
    len = len > 0 ? flistxattr(fd, names, (size_t)len) : len;
    if (len < 0)
        return errno != ENOTSUP;
    for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1)
        if (!streq(names + at, BOX_XATTR_ORIGIN) && !text_after(names + at, "security."))
            return true;
    return false;
}

/* Opening a file for writing copies it up, and so does git when it renews an object's time. */
static bool is_needless_copy(const struct walk *walk, const struct folder *folder, const char *path,
                             const struct lookup *seen)
{
    const struct stat *now = &seen->upper, *before = &seen->before;
    if (folder->visit->is_fresh || !S_ISREG(now->st_mode) || now->st_mode != before->st_mode ||
        now->st_size != before->st_size || now->st_nlink != 1)
        return false;
    if (clock_ns_of(now->st_mtim) != clock_ns_of(before->st_mtim) &&
        !box_scan_is_git_object(walk, path))
        return false;
    AUTO_FD copy = box_access_open(folder->upper, seen->name, O_RDONLY);
    AUTO_FD original = fs_open_beneath(seen->before_in, seen->name, O_RDONLY, 0);
    return copy >= 0 && original >= 0 && !has_own_attributes(copy) &&
           !has_own_attributes(original) && fd_same_content(copy, original) == 1;
}

/* A save of the host's that was written into the layer, and that the jail has left as it was. */
static bool is_host_copy(const struct walk *walk, const struct folder *folder,
                         const struct lookup *seen)
{
    const struct box_base *base = seen->rebased;
    if (folder->visit->is_fresh || !folder->visit->sees_host)
        return false;
    if (box_layer_is_whiteout(&seen->upper))
        return base->node.type == BOX_ABSENT;
    struct box_node now = box_node_of(&seen->upper);
    AUTO_BUF then = {0};
    AUTO_BUF present = {0};
    if (!base->kept || now.type != base->node.type || now.mode != base->node.mode ||
        now.size != base->node.size ||
        box_bases_read_content(walk->scan->rebased, base, &then, NULL) < 0)
        return false;
    if (now.type == BOX_LINK) {
        AUTO_FREE char *target = fs_read_link(folder->upper, seen->name);
        return target && streq(target, buf_str(&then));
    }
    AUTO_FD fd = box_access_open(folder->upper, seen->name, O_RDONLY);
    return fd >= 0 && fd_read_all(fd, &present, then.len) == 0 && buf_equal(&then, &present);
}

bool box_scan_is_object_folder(const struct walk *walk, const struct folder *folder,
                               const char *path)
{
    const char *name = path_name(path);
    return !folder->visit->is_fresh && box_scan_is_git_object(walk, path) &&
           streq(path_name(folder->visit->path), "objects") && strlen(name) == 2 &&
           strspn(name, "0123456789abcdef") == 2;
}

/* `git gc` removes the folders of loose objects, and what the host commits later would be hidden
 * with them. Objects are named by their content, so those that show again do no harm. Returns
 * whether the entry has gone from the layer. */
static bool uncover_objects(const struct walk *walk, const struct folder *folder, const char *path,
                            const struct lookup *seen)
{
    if (!box_scan_is_object_folder(walk, folder, path))
        return false;
    if (box_layer_is_whiteout(&seen->upper))
        return walk->scan->is_live || unlinkat(folder->upper, seen->name, 0) == 0;
    AUTO_FD fd = walk->scan->is_live
                     ? -1
                     : fs_open_beneath(folder->upper, seen->name, O_RDONLY | O_DIRECTORY, 0);
    if (fd >= 0)
        fremovexattr(fd, BOX_XATTR_OPAQUE);
    return false;
}

bool box_scan_leave_out(struct walk *walk, const struct folder *folder, const char *path,
                        const struct lookup *seen)
{
    const struct box_scan *scan = walk->scan;
    if (!seen->upper.st_mode || (scan->is_live && !scan->choose))
        return false;
    bool is_needless = seen->rebased && seen->rebased->is_common && !seen->in_lowers
                           ? is_host_copy(walk, folder, seen)
                           : is_needless_copy(walk, folder, path, seen);
    return (is_needless && (scan->is_live || unlinkat(folder->upper, seen->name, 0) == 0)) ||
           uncover_objects(walk, folder, path, seen);
}
