#include "host/box/layers/view.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "host/box/layers/access.h"
#include "host/box/layers/merged_index.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCK = 64 * 1024 };

void box_view_close(struct box_view *view)
{
    struct box_merged_index parts = {.index = {view->entries, view->count}};
    if (view->layers)
        parts.layers = *view->layers;
    box_merged_index_free(&parts);
    free(view->layers);
    *view = (struct box_view){0};
}

static int compare_with_path(const void *path, const void *entry)
{
    return path_compare(path, ((const struct box_entry *)entry)->path);
}

const struct box_entry *box_view_find(const struct box_view *view, const char *path)
{
    if (!view->count)
        return NULL;
    return bsearch(path, view->entries, view->count, sizeof(*view->entries), compare_with_path);
}

bool box_view_covers(const struct box_view *view, const char *path)
{
    AUTO_FREE char *above = xstrdup(path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        const struct box_entry *entry = box_view_find(view, above);
        if (entry)
            return entry->covers || entry->now.type != BOX_FOLDER;
    }
    return false;
}

static int open_entry(const struct box_view *view, const struct box_entry *entry, int flags,
                      enum box_type type, struct error *err)
{
    if (entry->layer < 0 || entry->now.type != type)
        return error_set(err, "%s has no content in the box", entry->path);
    AUTO_FD fd = box_access_open(view->layers->items[entry->layer].tree, entry->path, flags);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, "cannot read %s in the box", entry->path);
    if (box_node_of(&st).type != type)
        return error_code(err, ENOENT, "%s changed in the box while it was read", entry->path);
    return fd_take(&fd);
}

int box_view_open_file(const struct box_view *view, const struct box_entry *entry,
                       struct error *err)
{
    return open_entry(view, entry, O_RDONLY, BOX_FILE, err);
}

int box_view_check(const struct box_view *view, const struct box_entry *entry, struct error *err)
{
    if (entry->now.type != BOX_FILE || view->layers->items[entry->layer].is_live)
        return 0;
    int is_whole = box_layer_holds(view->layers->items[entry->layer].tree, entry, true);
    if (is_whole < 0)
        return error_sys(err, "cannot read %s in the box", entry->path);
    if (is_whole)
        return 0;
    error_set(err, "%s is damaged in the box", entry->path);
    return error_hint(err, "write it again in the jail, or name the other paths");
}

int box_view_read(const struct box_view *view, const struct box_entry *entry, struct buf *out,
                  struct error *err)
{
    bool is_link = entry->now.type == BOX_LINK;
    AUTO_FD fd = is_link ? open_entry(view, entry, O_PATH, BOX_LINK, err)
                         : box_view_open_file(view, entry, err);
    if (fd < 0)
        return -1;
    AUTO_FREE char *target = is_link ? fs_read_link(fd, "") : NULL;
    if (target)
        buf_add_str(out, target);
    else if (is_link || fd_read_all(fd, out, SIZE_MAX) < 0)
        return error_sys(err, "cannot read %s in the box", entry->path);
    return 0;
}

int box_view_read_base_part(const struct box_view *view, const struct box_entry *entry, uint64_t at,
                            size_t len, struct buf *out, struct error *err)
{
    if (!entry->base.kept)
        return error_set(err, "the host's earlier version of %s was not kept", entry->path);
    int bases = view->layers->items[entry->base.layer].bases;
    struct stat st;
    uint64_t start = entry->base.offset + at;
    bool is_whole = fstat(bases, &st) == 0 && start + len <= (uint64_t)st.st_size;
    for (size_t done = 0; is_whole && done < len;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(bases, buf_reserve(out, len - done), len - done, (off_t)(start + done)));
        is_whole = got > 0;
        buf_advance(out, is_whole ? (size_t)got : 0);
        done += is_whole ? (size_t)got : 0;
    }
    return is_whole ? 0
                    : error_set(err, "the host's earlier version of %s is damaged", entry->path);
}

int box_view_read_base(const struct box_view *view, const struct box_entry *entry, struct buf *out,
                       struct error *err)
{
    return box_view_read_base_part(view, entry, 0, entry->base.node.size, out, err);
}

int box_view_set_base(struct box_view *view, const struct box_entry *entry, mode_t mode,
                      const char *bytes, size_t len, struct error *err)
{
    struct box_view_layers *layers = view->layers;
    if (!layers->has_new_bases)
        *PUSH(layers->items, layers->count) =
            (struct box_layer){.tree = -1, .bases = memfd_create("bases", MFD_CLOEXEC)};
    layers->has_new_bases = true;
    int bases = layers->items[layers->count - 1].bases;
    off_t offset = bases < 0 ? -1 : lseek(bases, 0, SEEK_END);
    if (offset < 0 || fd_write_all(bases, bytes, len) < 0)
        return error_sys(err, "cannot keep the merge base of %s", entry->path);
    view->entries[entry - view->entries].base = (struct box_base){
        .node = {BOX_FILE, mode & 07777, len},
        .kept = true,
        .offset = (uint64_t)offset,
        .layer = (int)layers->count - 1,
    };
    return 0;
}

static int file_same_as_base(const struct box_view *view, const struct box_entry *entry,
                             struct error *err)
{
    AUTO_FD fd = box_view_open_file(view, entry, err);
    if (fd < 0)
        return -1;
    for (uint64_t at = 0;;) {
        AUTO_BUF now = {0};
        AUTO_BUF base = {0};
        uint64_t left = entry->base.node.size - at;
        if (fd_read_some(fd, &now, left < BLOCK ? left + 1 : BLOCK) < 0)
            return error_sys(err, "cannot read %s in the box", entry->path);
        if (!now.len || now.len > left)
            return !now.len && !left;
        if (box_view_read_base_part(view, entry, at, now.len, &base, err) < 0)
            return -1;
        if (!buf_equal(&now, &base))
            return 0;
        at += now.len;
    }
}

int box_view_same_as_base(const struct box_view *view, const struct box_entry *entry,
                          struct error *err)
{
    if (entry->now.type != entry->base.node.type)
        return 0;
    if (entry->now.type != BOX_FILE && entry->now.type != BOX_LINK)
        return 1;
    if (!entry->base.kept || entry->now.size != entry->base.node.size)
        return 0;
    if (entry->now.type == BOX_FILE)
        return file_same_as_base(view, entry, err);
    AUTO_BUF now = {0};
    AUTO_BUF base = {0};
    if (box_view_read(view, entry, &now, err) < 0 ||
        box_view_read_base(view, entry, &base, err) < 0)
        return -1;
    return buf_equal(&now, &base);
}

bool box_base_is_current(const struct box_base *base, const struct stat *st)
{
    struct box_node node = box_node_of(st);
    return node.type == base->node.type && node.mode == base->node.mode &&
           node.size == base->node.size && st->st_ino == base->inode &&
           clock_ns_of(st->st_mtim) == base->mtime_ns && clock_ns_of(st->st_ctim) == base->ctime_ns;
}
