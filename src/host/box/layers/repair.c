#include "host/box/layers/repair.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "host/box/layers/access.h"
#include "host/box/layers/flush.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>

/* A file that is lost comes back empty, so that it is reported like any other that is torn. */
static int put_back(int tree, const struct box_entry *entry)
{
    AUTO_FD parent = fs_open_parent(tree, entry->path);
    const char *name = path_name(entry->path);
    if (parent < 0)
        return -1;
    if (entry->now.type == BOX_ABSENT)
        return box_layer_make_whiteout(parent, name);
    if (entry->now.type != BOX_FOLDER)
        return mknodat(parent, name, S_IFREG | 0600, 0);
    AUTO_FD folder = mkdirat(parent, name, entry->now.mode | S_IRWXU) < 0
                         ? -1
                         : fs_open_beneath(parent, name, O_RDONLY | O_DIRECTORY, 0);
    return folder < 0 ? -1 : entry->covers ? fsetxattr(folder, BOX_XATTR_OPAQUE, "y", 1, 0) : 0;
}

/* Returns 1 if the entry was damaged. */
static int repair_entry(int tree, bool reads_content, struct box_entry *entry)
{
    if (entry->layer == BOX_NO_LAYER || entry->content.state == BOX_FREED)
        return 0;
    int is_whole = box_layer_holds(tree, entry, reads_content);
    if (is_whole < 0 && errno == ENOENT &&
        (put_back(tree, entry) == 0 || (box_access_gained() && put_back(tree, entry) == 0)))
        is_whole = 0;
    if (is_whole != 0)
        return is_whole < 0 ? -1 : 0;
    if (entry->now.type == BOX_ABSENT || entry->now.type == BOX_FOLDER)
        return 1;
    struct stat st;
    if (fs_stat_beneath(tree, entry->path, &st) < 0)
        return -1;
    entry->now = box_node_of(&st);
    entry->content = (struct box_content){BOX_TORN};
    return 1;
}

static int repair_entries(const struct box_scan *scan, struct box_index *index, struct error *err)
{
    AUTO_BOX_LAYER layer = BOX_LAYER_CLOSED;
    struct stat bases = {0};
    if (box_layer_open(scan->layers_fd, scan->id, scan->key, &layer, err) < 0)
        return -1;
    if (layer.bases >= 0 && fstat(layer.bases, &bases) < 0)
        return error_sys(err, "cannot read layer %s", scan->id);
    bool reads_content = !box_layer_is_flushed(scan->layers_fd, scan->id, scan->key), any = false;
    for (size_t i = 0; i < index->count; i++) {
        struct box_entry *entry = &index->entries[i];
        int damaged = repair_entry(layer.tree, reads_content, entry);
        if (damaged < 0)
            return error_sys(err, "cannot check %s", entry->path);
        struct box_base *base = &entry->base;
        bool lost_base = base->kept && base->offset + base->node.size > (uint64_t)bases.st_size;
        if (lost_base)
            *base = (struct box_base){base->node, BOX_BASE_UNKNOWN};
        any = any || damaged || lost_base;
    }
    return any;
}

int box_layer_repair(const struct box_scan *scan, struct error *err)
{
    AUTO_FREE char *tree = path_join(scan->id, scan->key);
    AUTO_FREE char *mark = path_join(scan->id, "torn");
    AUTO_BOX_SCAN found = BOX_SCAN_EMPTY;
    AUTO_ERROR cause = {0};
    if (fs_make_folders(scan->layers_fd, tree, 0700, err) < 0)
        return -1;
    int damaged = 1;
    if (box_index_read(scan->layers_fd, scan->id, scan->key, 0, &found.index, &cause) == 0) {
        damaged = repair_entries(scan, &found.index, err);
    } else if (cause.code && cause.code != ENOENT) {
        return error_move(err, &cause);
    } else {
        box_index_free(&found.index);
        if (box_scan(scan, &found, err) < 0)
            return -1;
    }
    /* The mark lets other snapshots and boxes that share the layer say so too. */
    if (damaged < 0 || (damaged && (fs_make_folders(scan->layers_fd, mark, 0700, err) < 0 ||
                                    box_index_replace(scan->layers_fd, scan->id, scan->key,
                                                      &found.index, err) < 0)))
        return -1;
    if (!damaged)
        box_layer_mark_flushed(scan->layers_fd, scan->id, scan->key);
    struct stat st;
    return fstatat(scan->layers_fd, mark, &st, 0) == 0 || errno != ENOENT;
}
