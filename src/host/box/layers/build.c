#include "host/box/layers/build.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A jail sees a shared file's link count, which puts off programs such as gzip. So files are
 * copied, unless that would cost too much. */
enum { LARGEST_COPY = 16 << 20 };

struct builder {
    const struct box_build *build;
    int tree;
    int bases;
    struct box_index index;
    struct table linked; /* from a source's inode to the path of its copy */
};

/* One piece on its way: where it goes and where it comes from. */
struct move {
    const char *path;
    const char *name;
    int to;
    int from;
    struct stat st;
    bool is_live;
};

/* OverlayFS's own attributes describe the layer that they are in; those that a command set are
 * stored escaped, and go along like any other. */
static bool is_carried(const char *name)
{
    if (text_after(name, "user.overlay."))
        return text_after(name, "user.overlay.overlay.");
    return text_after(name, "user.") || text_after(name, "system.posix_acl_");
}

static int copy_attributes(int from, int to)
{
    ssize_t len = flistxattr(from, NULL, 0);
    AUTO_FREE char *names = xmalloc(len > 0 ? (size_t)len : 0);
    len = len > 0 ? flistxattr(from, names, (size_t)len) : len;
    if (len < 0 && errno != ENOTSUP && errno != ERANGE)
        return -1;
    for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = is_carried(names + at) ? fgetxattr(from, names + at, NULL, 0) : -1;
        AUTO_FREE char *value = xmalloc(size > 0 ? (size_t)size : 0);
        size = size < 0 ? -1 : fgetxattr(from, names + at, value, (size_t)size);
        /* EINVAL is an ACL that names a user who is not mapped here. */
        if (size >= 0 && fsetxattr(to, names + at, value, (size_t)size, 0) < 0 && errno != EINVAL)
            return -1;
    }
    return 0;
}

static int copy_times(const struct move *move)
{
    const struct timespec times[] = {move->st.st_atim, move->st.st_mtim};
    return utimensat(move->to, move->name, times, AT_SYMLINK_NOFOLLOW);
}

static bool link_from(int tree, const char *path, const struct move *move)
{
    AUTO_FD parent = fs_open_parent(tree, path);
    return parent >= 0 && linkat(parent, path_name(path), move->to, move->name, 0) == 0;
}

static bool share_file(struct builder *builder, const struct move *move)
{
    if (move->st.st_nlink > 1) {
        AUTO_FREE char *inode = xasprintf("%" PRIu64, (uint64_t)move->st.st_ino);
        struct table_slot *slot = table_slot(&builder->linked, inode, strlen(inode));
        if (slot->value && link_from(builder->tree, slot->value, move))
            return true;
        slot->value = (void *)move->path;
    }
    return !move->is_live && move->st.st_size > LARGEST_COPY &&
           linkat(move->from, move->name, move->to, move->name, 0) == 0;
}

static int copy_file(struct builder *builder, const struct move *move)
{
    if (share_file(builder, move))
        return 0;
    AUTO_FD from = box_access_open(move->from, move->name, O_RDONLY);
    AUTO_FD to =
        from < 0 ? -1 : fs_open_beneath(move->to, move->name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (to < 0 || fd_copy(from, to) < 0 || copy_attributes(from, to) < 0 ||
        fchmod(to, move->st.st_mode & 07777) < 0)
        return -1;
    if (builder->build->bytes)
        *builder->build->bytes += (uint64_t)move->st.st_blocks * S_BLKSIZE;
    return copy_times(move);
}

static int copy_other(const struct move *move)
{
    if (S_ISLNK(move->st.st_mode)) {
        AUTO_FREE char *target = fs_read_link(move->from, move->name);
        if (!target || symlinkat(target, move->to, move->name) < 0)
            return -1;
        return copy_times(move);
    }
    /* Anything else is a folder too deep to index, and only its place is kept. */
    mode_t type = S_ISSOCK(move->st.st_mode) ? S_IFSOCK : S_IFIFO;
    if (mknodat(move->to, move->name, type | 0600, 0) < 0 ||
        fchmodat(move->to, move->name, move->st.st_mode & 0777, 0) < 0)
        return -1;
    return copy_times(move);
}

static int open_source(const struct box_piece *piece, struct move *move)
{
    const struct box_layer *layer = &piece->view->layers->items[piece->entry.layer];
    AUTO_FREE char *parent = path_parent(move->path);
    move->is_live = layer->is_live;
    move->from = box_access_open(layer->tree, parent, O_PATH | O_DIRECTORY);
    return move->from < 0 ? -1 : box_access_stat(move->from, move->name, &move->st);
}

static int set_attribute(int dir, const char *name, const char *attribute, const char *value)
{
    AUTO_FD fd = fs_open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 ? -1 : fsetxattr(fd, attribute, value, strlen(value), 0);
}

static int make_whiteout(const struct move *move)
{
    /* In a folder that only one layer has, OverlayFS lists a whiteout unless it has an origin. */
    if (strchr(move->path, '/') && set_attribute(move->to, "", BOX_XATTR_ORIGIN, "") < 0)
        return -1;
    return box_layer_make_whiteout(move->to, move->name);
}

static int write_content(struct builder *builder, const struct box_piece *piece, struct move *move,
                         struct box_entry *written)
{
    if (open_source(piece, move) == 0 && box_node_of(&move->st).type != BOX_FOLDER &&
        !box_layer_is_whiteout(&move->st) &&
        (S_ISREG(move->st.st_mode) ? copy_file(builder, move) : copy_other(move)) == 0) {
        struct stat st;
        if (fstatat(move->to, move->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return -1;
        written->now = box_node_of(&st);
        return 0;
    }
    if (S_ISDIR(move->st.st_mode) && !move->is_live)
        return copy_other(move);
    /* A running command has removed or replaced it since the scan. */
    bool is_gone =
        box_access_found_nothing() || S_ISDIR(move->st.st_mode) || box_layer_is_whiteout(&move->st);
    if (!move->is_live || !is_gone)
        return -1;
    written->now = (struct box_node){0};
    return make_whiteout(move);
}

static int write_node(struct builder *builder, const struct box_piece *piece,
                      struct box_entry *written)
{
    AUTO_FD to = fs_open_parent(builder->tree, written->path);
    struct move move = {
        .path = written->path, .name = path_name(written->path), .to = to, .from = -1};
    if (to < 0)
        return -1;
    if (written->now.type == BOX_ABSENT)
        return make_whiteout(&move);
    bool is_folder = written->now.type == BOX_FOLDER;
    int result = is_folder ? box_layer_make_folder(move.to, move.name, written->covers)
                           : write_content(builder, piece, &move, written);
    fd_close(&move.from);
    return result;
}

static int copy_base(struct builder *builder, const struct box_piece *piece, struct box_base *base)
{
    const struct box_build *build = builder->build;
    if (builder->bases < 0)
        builder->bases = box_layer_create_bases(build->layers_fd, build->id, build->key);
    off_t offset = builder->bases < 0 ? -1 : lseek(builder->bases, 0, SEEK_CUR);
    int from = piece->base_view->layers->items[base->layer].bases;
    int64_t copied = offset < 0 ? -1
                     : from < 0
                         ? 0
                         : box_layer_append(from, base->offset, base->node.size, builder->bases);
    base->offset = (uint64_t)offset;
    base->kept = copied == (int64_t)base->node.size;
    return copied < 0 ? -1 : 0;
}

static int compare_with_path(const void *path, const void *piece)
{
    return path_compare(path, ((const struct box_piece *)piece)->entry.path);
}

static int write_piece(struct builder *builder, const struct box_piece *pieces, size_t at)
{
    const struct box_piece *piece = &pieces[at];
    AUTO_FREE char *parent_path = path_parent(piece->entry.path);
    const struct box_piece *parent =
        builder->index.entries
            ? bsearch(parent_path, pieces, at, sizeof(*pieces), compare_with_path)
            : NULL;
    bool has_place = !parent || builder->index.entries[parent - pieces].now.type == BOX_FOLDER;
    bool is_covered = parent && parent->entry.covers;

    struct box_entry *written = PUSH(builder->index.entries, builder->index.count);
    *written = piece->entry;
    written->path = xstrdup(piece->entry.path);
    if (written->base.kept && copy_base(builder, piece, &written->base) < 0)
        return -1;
    if (!has_place || (is_covered && written->now.type == BOX_ABSENT)) {
        *written =
            (struct box_entry){.path = written->path, .base = written->base, .layer = BOX_NO_LAYER};
        return 0;
    }
    written->layer = 0;
    written->covers = written->now.type != BOX_FOLDER || (written->covers && !is_covered);
    return write_node(builder, piece, written);
}

/* Filling a folder needs write permission and moves its times, so those come last. */
static int finish_folder(const struct builder *builder, const struct box_piece *piece)
{
    const char *path = piece->entry.path;
    AUTO_FD to = fs_open_beneath(builder->tree, path, O_RDONLY | O_DIRECTORY, 0);
    AUTO_FD from = piece->entry.layer < 0
                       ? -1
                       : box_access_open(piece->view->layers->items[piece->entry.layer].tree, path,
                                         O_RDONLY | O_DIRECTORY);
    struct stat st;
    if (to < 0)
        return -1;
    if (from >= 0 && (fstat(from, &st) < 0 || copy_attributes(from, to) < 0 ||
                      futimens(to, (struct timespec[]){st.st_atim, st.st_mtim}) < 0))
        return -1;
    return fchmod(to, piece->entry.now.mode);
}

static void free_builder(struct builder *builder)
{
    fd_close(&builder->tree);
    fd_close(&builder->bases);
    box_index_free(&builder->index);
    table_free(&builder->linked);
}

int box_build(const struct box_build *build, const struct box_piece *pieces, size_t count,
              struct error *err)
{
    CLEANUP(free_builder) struct builder builder = {.build = build, .tree = -1, .bases = -1};
    AUTO_FREE char *root = path_join(build->id, build->key);
    if (fs_make_folders(build->layers_fd, root, 0700, err) < 0)
        return -1;
    builder.tree = box_layer_open_tree(build->layers_fd, build->id, build->key);
    if (builder.tree < 0)
        return error_sys(err, "cannot open layer %s", build->id);
    for (size_t i = 0; i < count; i++)
        if (write_piece(&builder, pieces, i) < 0)
            return error_sys(err, "cannot store %s", pieces[i].entry.path);
    for (size_t i = count; i-- > 0;)
        if (builder.index.entries[i].now.type == BOX_FOLDER &&
            finish_folder(&builder, &pieces[i]) < 0)
            return error_sys(err, "cannot store %s", pieces[i].entry.path);
    if (fchmodat(build->layers_fd, root, build->root_mode, 0) < 0)
        return error_sys(err, "cannot set the mode of layer %s", build->id);
    return box_index_write(build->layers_fd, build->id, build->key, &builder.index, err);
}

int box_build_view(struct box_build build, const struct box_view *view, struct error *err)
{
    struct stat st;
    if (fstat(view->layers->items[view->layers->count - 1].tree, &st) < 0)
        return error_sys(err, "cannot read a layer");
    build.root_mode = st.st_mode & 07777;
    AUTO_FREE struct box_piece *pieces = xcalloc(view->count, sizeof(*pieces));
    for (size_t i = 0; i < view->count; i++)
        pieces[i] = (struct box_piece){view->entries[i], view, view};
    return box_build(&build, pieces, view->count, err);
}
