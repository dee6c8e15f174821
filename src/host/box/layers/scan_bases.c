/* The merge base of a path that an upper layer is the first to change. */
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "host/box/layers/access.h"
#include "host/box/layers/scan_walk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    /* A deletion costs a command almost nothing, so only so much of it is worth copying. Past that
     * a base is its inode and times alone, which can still tell that the host did not change it. */
    KEPT_DELETIONS = 64 << 20,
    KEPT_DELETED_FILE = 4 << 20,
};

static int open_bases(struct walk *walk)
{
    const struct box_scan *scan = walk->scan;
    if (walk->result->bases < 0)
        walk->result->bases = scan->is_live
                                  ? memfd_create("bases", MFD_CLOEXEC)
                                  : box_layer_create_bases(scan->layers_fd, scan->id, scan->key);
    return walk->result->bases;
}

static bool is_worth_keeping(struct walk *walk, const struct box_entry *entry)
{
    uint64_t size = entry->base.node.size;
    if (entry->base.node.type == BOX_LINK)
        return true;
    if (entry->base.node.type != BOX_FILE || box_scan_is_git_object(walk, entry->path))
        return false;
    if (entry->now.type == BOX_FILE)
        return size <= BOX_KEPT_FILE;
    if (size > KEPT_DELETED_FILE || walk->kept_deletions + size > KEPT_DELETIONS)
        return false;
    walk->kept_deletions += size;
    return true;
}

static int keep_content(struct walk *walk, int host, const char *name, struct box_base *base)
{
    int bases = open_bases(walk);
    off_t offset = bases < 0 ? -1 : lseek(bases, 0, SEEK_CUR);
    if (offset < 0)
        return -1;
    base->offset = (uint64_t)offset;
    if (base->node.type == BOX_LINK) {
        AUTO_FREE char *target = fs_read_link(host, name);
        base->kept = target && strlen(target) == base->node.size;
        if (base->kept && fd_write_all(bases, target, base->node.size) < 0)
            return -1;
    } else {
        AUTO_FD fd = fs_open_beneath(host, name, O_RDONLY, 0);
        int64_t copied = fd < 0 ? 0 : box_layer_append(fd, 0, base->node.size, bases);
        if (copied < 0)
            return -1;
        base->kept = fd >= 0 && (uint64_t)copied == base->node.size;
    }
    struct stat after;
    if (fstatat(host, name, &after, AT_SYMLINK_NOFOLLOW) < 0 || !box_base_is_current(base, &after))
        base->state = BOX_BASE_UNKNOWN;
    return 0;
}

/* Whether the jail saw something where the host now has nothing. */
static bool host_removed(const struct walk *walk, const struct folder *folder, const char *path,
                         const struct lookup *seen)
{
    if (!folder->visit->has_changed || !box_scan_is_in_work_tree(walk, path))
        return false;
    if (box_layer_is_whiteout(&seen->upper) || box_listing_had(walk->scan->listing, path))
        return true;
    /* OverlayFS marks what it copied up, but the mark stays on a file that is then renamed. */
    if (!S_ISREG(seen->upper.st_mode) || folder->visit->is_fresh)
        return false;
    AUTO_FD fd = box_access_open(folder->upper, seen->name, O_RDONLY);
    return fd < 0 || fgetxattr(fd, BOX_XATTR_ORIGIN, NULL, 0) >= 0 || errno != ENODATA;
}

static int take_new_base(struct walk *walk, const struct lookup *seen, struct box_entry *entry)
{
    int position = entry->base.layer;
    entry->base = *seen->rebased;
    entry->base.layer = position;
    table_put(&walk->result->spent, entry->path, NULL);
    if (!entry->base.kept)
        return 0;
    int bases = open_bases(walk);
    off_t offset = bases < 0 ? -1 : lseek(bases, 0, SEEK_CUR);
    int64_t copied = offset < 0 ? -1
                                : box_layer_append(walk->scan->rebased->content, entry->base.offset,
                                                   entry->base.node.size, bases);
    entry->base.offset = (uint64_t)offset;
    entry->base.kept = copied == (int64_t)entry->base.node.size;
    return copied < 0 ? -1 : 0;
}

int box_scan_record_base(struct walk *walk, const struct folder *folder, const struct lookup *seen,
                         struct box_entry *entry)
{
    struct box_base *base = &entry->base;
    if (seen->rebased && walk->scan->is_live)
        return 0;
    /* What has to be forgotten later keeps its record. */
    if (seen->rebased && !(seen->rebased->is_common && folder->visit->is_fresh))
        return take_new_base(walk, seen, entry);
    if (!seen->host.st_mode) {
        if (seen->below.is_unreadable || host_removed(walk, folder, entry->path, seen))
            base->state = BOX_BASE_UNKNOWN;
        return 0;
    }
    base->node = box_node_of(&seen->host);
    base->inode = seen->host.st_ino;
    base->mtime_ns = clock_ns_of(seen->host.st_mtim);
    base->ctime_ns = clock_ns_of(seen->host.st_ctim);
    /* A folder's times move with whatever is made in it, and that has entries of its own. */
    if (seen->below.is_hidden)
        base->state = BOX_BASE_HIDDEN;
    else if (base->node.type != BOX_FOLDER &&
             (folder->visit->has_moved || box_scan_changed_since_start(walk, &seen->host)))
        base->state = BOX_BASE_UNKNOWN;
    if (base->state != BOX_BASE_KNOWN || !is_worth_keeping(walk, entry))
        return 0;
    return keep_content(walk, folder->host, seen->name, base);
}
