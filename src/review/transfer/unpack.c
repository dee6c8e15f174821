#include "review/transfer/unpack.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/layers/layer.h"
#include "host/box/upper.h"
#include "host/box/view.h"
#include "review/changes/changes.h"
#include "review/changes/lines.h"
#include "review/transfer/hidden.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MAX_MERGED = 4 << 20, MAX_BASES = 16 << 20, MAX_DEPTH = 200 };

/* Where a file waits in the upper layer until the folder that it replaces has been emptied. */
#define WAITING ".cordon-import"

/* A folder on the way to the present member. */
struct folder {
    char *path;
    int host, upper; /* the first is -1 where the host has none */
    size_t deleted;  /* of the host's names in it */
    enum { STAYS, GOES, REPLACED } fate;
};

struct conflict {
    char *path;
    struct buf base; /* empty if there is none to keep, and from that no two versions merge */
};

struct unpacking {
    struct transfer_archive *archive;
    const struct table *hidden;
    struct folder *folders;
    size_t depth;
    char *last;        /* the path of the change before */
    bool last_is_leaf; /* nothing can lie below it */
    struct conflict *conflicts;
    size_t conflict_count, base_bytes;
    int files;
};

/* One path. */
struct change {
    char *path;
    const char *name;
    struct box_node before, host;
    bool matches;   /* the host has the version that the change was made from */
    struct buf old; /* else that version, if it is small enough to merge */
};

static void free_change(struct change *change)
{
    free(change->path);
    buf_free(&change->old);
}

static struct folder *top(const struct unpacking *unpacking)
{
    return &unpacking->folders[unpacking->depth - 1];
}

static void close_top(struct unpacking *unpacking)
{
    struct folder *folder = &unpacking->folders[--unpacking->depth];
    free(folder->path);
    fd_close(&folder->host);
    fd_close(&folder->upper);
}

static void free_unpacking(struct unpacking *unpacking)
{
    while (unpacking->depth)
        close_top(unpacking);
    free(unpacking->folders);
    free(unpacking->last);
    FOR_EACH(conflict, unpacking->conflicts, unpacking->conflict_count) {
        free(conflict->path);
        buf_free(&conflict->base);
    }
    free(unpacking->conflicts);
}

static int delete (struct folder *folder, const char *name)
{
    /* OverlayFS lists a whiteout once the host's folder is gone, unless its own has an origin. */
    if (!folder->deleted++ && *folder->path &&
        fsetxattr(folder->upper, BOX_XATTR_ORIGIN, "", 0, 0) < 0)
        return -1;
    return box_layer_make_whiteout(folder->upper, name);
}

/* A folder goes only if all that the host has in it has gone. */
static int leave_folder(struct unpacking *unpacking, struct error *err)
{
    struct folder *folder = top(unpacking), *parent = folder - 1;
    const char *name = path_name(folder->path);
    AUTO_STRV names = {0};
    if (folder->fate != STAYS && folder->host >= 0 && fs_list(folder->host, "", &names, err) < 0)
        return -1;
    bool goes = folder->fate != STAYS && names.len == folder->deleted;
    if (folder->fate == REPLACED && !goes)
        return error_set(err, "it replaces the folder %s, which holds other files here",
                         folder->path);
    if (goes && fs_remove_tree(parent->upper, name, err) < 0)
        return -1;
    if (goes && (folder->fate == REPLACED ? renameat(parent->upper, WAITING, parent->upper, name)
                                          : folder->host >= 0 && delete (parent, name) < 0))
        return error_sys(err, "cannot store %s", folder->path);
    close_top(unpacking);
    return 0;
}

static int enter_folder(struct unpacking *unpacking, const char *path, size_t len, bool replaces,
                        struct error *err)
{
    if (unpacking->depth > MAX_DEPTH)
        return error_set(err, "%.200s... lies over %d folders deep", path, MAX_DEPTH);
    struct folder *parent = top(unpacking), *folder = &unpacking->folders[unpacking->depth++];
    *folder = (struct folder){xstrndup(path, len), -1, -1};
    const char *name = path_name(folder->path);
    int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    folder->host = parent->host < 0 ? -1 : openat(parent->host, name, O_PATH | flags);
    if (parent->host >= 0 && folder->host < 0 && errno != ENOENT && !replaces)
        return error_set(err, "%s leads through %s, which is not a folder here", path,
                         folder->path);
    struct stat st;
    if (mkdirat(parent->upper, name, 0777) < 0 ||
        (folder->upper = openat(parent->upper, name, O_RDONLY | flags)) < 0 ||
        (fstat(folder->host, &st) == 0 && fchmod(folder->upper, (st.st_mode & 07777) | 0700) < 0))
        return error_sys(err, "cannot store %s", folder->path);
    return 0;
}

static int go_to_parent(struct unpacking *unpacking, const char *path, struct error *err)
{
    while (!path_below(path, top(unpacking)->path))
        if (leave_folder(unpacking, err) < 0)
            return -1;
    const char *rest = path_below(path, top(unpacking)->path);
    for (; (rest = strchr(rest, '/')); rest++)
        if (enter_folder(unpacking, path, (size_t)(rest - path), false, err) < 0)
            return -1;
    return 0;
}

static int open_host(const struct unpacking *unpacking, const struct change *change)
{
    return change->host.type != BOX_FILE ? -1
                                         : openat(top(unpacking)->host, change->name,
                                                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static int compare_file(struct unpacking *unpacking, struct change *change, struct error *err)
{
    struct transfer_archive *archive = unpacking->archive;
    AUTO_FD host = change->host.size == change->before.size ? open_host(unpacking, change) : -1;
    AUTO_BUF own = {0};
    int more;
    for (change->matches = host >= 0; (more = transfer_read_block(archive, err)) > 0;) {
        buf_truncate(&own, 0);
        change->matches = change->matches && fd_read_some(host, &own, archive->block.len) > 0 &&
                          buf_equal(&own, &archive->block);
        if (change->before.size <= MAX_MERGED)
            buf_add(&change->old, archive->block.data, archive->block.len);
    }
    return more;
}

static int read_before(struct unpacking *unpacking, struct change *change, struct error *err)
{
    struct transfer_archive *archive = unpacking->archive;
    change->before = archive->node;
    change->matches = change->host.type == change->before.type;
    if (change->matches && change->before.type == BOX_LINK) {
        AUTO_FREE char *target = fs_read_link(top(unpacking)->host, change->name);
        change->matches = target && streq(target, archive->target);
    }
    if (change->before.type == BOX_FILE && compare_file(unpacking, change, err) < 0)
        return -1;
    return transfer_read_next(archive, err);
}

/* As in git, only the change to the executable bit travels. */
static mode_t choose_mode(const struct change *change, mode_t after)
{
    mode_t host = change->host.mode & 0777;
    if (change->before.type == BOX_FILE && !((change->before.mode ^ after) & S_IXUSR))
        return host;
    return after & S_IXUSR ? host | (host & 0444) >> 2 : host & 0666;
}

/* Writes the merge with the host's version, or the archive's own where there is none. */
static int write_merged(struct unpacking *unpacking, struct change *change, int fd,
                        struct error *err)
{
    AUTO_BUF ours = {0};
    AUTO_BUF theirs = {0};
    AUTO_BUF merged = {0};
    AUTO_FD host = open_host(unpacking, change);
    if (transfer_read_whole(unpacking->archive, MAX_MERGED, &theirs, err) < 0)
        return -1;
    const struct buf *result = &theirs;
    bool is_read = host >= 0 && fd_read_all(host, &ours, MAX_MERGED) == 0;
    change->matches = is_read && buf_equal(&ours, &theirs);
    if (is_read && !change->matches && change->before.type == BOX_FILE &&
        change->before.size <= MAX_MERGED && !review_lines_is_binary(&change->old) &&
        !review_lines_is_binary(&ours) && !review_lines_is_binary(&theirs)) {
        int clean = review_lines_merge(&change->old, &ours, &theirs, "", &merged, err);
        if (clean < 0)
            return -1;
        change->matches = clean;
        result = clean ? &merged : &theirs;
    }
    return fd_write_all(fd, buf_str(result), result->len) < 0
               ? error_sys(err, "cannot store %s", change->path)
               : 0;
}

static int write_leaf(struct unpacking *unpacking, struct change *change, const char *name,
                      struct error *err)
{
    struct transfer_archive *archive = unpacking->archive;
    int upper = top(unpacking)->upper;
    if (archive->node.type == BOX_LINK)
        return symlinkat(archive->target, upper, name) < 0
                   ? error_sys(err, "cannot store %s", change->path)
                   : transfer_read_next(archive, err);
    mode_t mode = archive->node.mode;
    bool on_host = change->host.type == BOX_FILE;
    AUTO_FD fd =
        openat(upper, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & S_IXUSR ? 0777 : 0666);
    if (fd < 0 || (on_host && fchmod(fd, choose_mode(change, mode)) < 0))
        return error_sys(err, "cannot store %s", change->path);
    return on_host && !change->matches && archive->node.size <= MAX_MERGED
               ? write_merged(unpacking, change, fd, err)
               : transfer_read_to(archive, fd, err);
}

static void add_conflict(struct unpacking *unpacking, const struct change *change)
{
    struct conflict *conflict = PUSH(unpacking->conflicts, unpacking->conflict_count);
    *conflict = (struct conflict){xstrdup(change->path)};
    if ((unpacking->base_bytes += change->old.len) <= MAX_BASES)
        buf_add(&conflict->base, buf_str(&change->old), change->old.len);
}

/* `after` is the type of the present member if that belongs to the change, and else absent. */
static int place(struct unpacking *unpacking, struct change *change, enum box_type after,
                 struct error *err)
{
    size_t len = strlen(change->path);
    bool was_folder = change->before.type == BOX_FOLDER,
         is_folder = change->host.type == BOX_FOLDER;
    bool is_leaf = after == BOX_FILE || after == BOX_LINK;
    unpacking->last_is_leaf = after != BOX_FOLDER && !was_folder;
    unpacking->files += is_leaf || unpacking->last_is_leaf;
    if (after == BOX_FOLDER)
        return enter_folder(unpacking, change->path, len, change->matches, err)
                   ?: transfer_read_next(unpacking->archive, err);
    if (was_folder != is_folder && change->host.type != BOX_ABSENT)
        return error_set(err, "%s is %sa folder here, which the change does not expect",
                         change->path, is_folder ? "" : "not ");
    if (is_leaf && write_leaf(unpacking, change, was_folder ? WAITING : change->name, err) < 0)
        return -1;
    if (was_folder) {
        if (enter_folder(unpacking, change->path, len, false, err) < 0)
            return -1;
        top(unpacking)->fate = is_leaf ? REPLACED : GOES;
        return 0;
    }
    if (!is_leaf && change->host.type == BOX_ABSENT)
        return 0;
    if (!change->matches)
        add_conflict(unpacking, change);
    return !is_leaf && delete (top(unpacking), change->name) < 0
               ? error_sys(err, "cannot store %s", change->path)
               : 0;
}

static int check_path(const struct unpacking *unpacking, const char *path, struct error *err)
{
    const char *name = unpacking->archive->name;
    if (!path || !*path)
        return error_set(err, "it holds %.200s, which is no part of a box", name);
    if (strncasecmp(path, ".git", 4) == 0 && (!path[4] || path[4] == '/'))
        return error_set(err, "%.200s leads into git's own folder", name);
    if (unpacking->last && path_compare(unpacking->last, path) >= 0)
        return error_set(err, "it is damaged: %.200s is repeated or out of order", name);
    if (unpacking->last && unpacking->last_is_leaf && path_below(path, unpacking->last))
        return error_set(err, "%.200s leads through %s, which is no folder", name, unpacking->last);
    return 0;
}

static int skip_hidden(struct unpacking *unpacking, const char *path, struct error *err)
{
    if (path_below(unpacking->archive->name, TRANSFER_AFTER))
        remark("left out %s, which is hidden from the jail here", path);
    return transfer_read_next(unpacking->archive, err);
}

static int take_change(struct unpacking *unpacking, struct error *err)
{
    struct transfer_archive *archive = unpacking->archive;
    const char *before = path_below(archive->name, TRANSFER_BEFORE);
    const char *path = before ?: path_below(archive->name, TRANSFER_AFTER);
    if (check_path(unpacking, path, err) < 0)
        return -1;
    if (transfer_is_hidden(unpacking->hidden, path))
        return skip_hidden(unpacking, path, err);
    CLEANUP(free_change) struct change change = {xstrdup(path)};
    change.name = path_name(change.path);
    free(unpacking->last);
    unpacking->last = xstrdup(path);
    if (go_to_parent(unpacking, path, err) < 0)
        return -1;
    struct stat st;
    int host = top(unpacking)->host;
    if (host >= 0 && fstatat(host, change.name, &st, AT_SYMLINK_NOFOLLOW) == 0)
        change.host = box_node_of(&st);
    change.matches = change.host.type == BOX_ABSENT;
    if (before && read_before(unpacking, &change, err) < 0)
        return -1;
    const char *after = archive->name ? path_below(archive->name, TRANSFER_AFTER) : NULL;
    bool stays = after && streq(after, change.path);
    if (stays && top(unpacking)->fate != STAYS)
        return error_set(err, "%.200s leads through a folder that goes", archive->name);
    return place(unpacking, &change, stays ? archive->node.type : BOX_ABSENT, err);
}

static int mark_conflicts(struct box *box, const struct unpacking *unpacking,
                          const struct box_step *step, struct error *err)
{
    AUTO_VIEW view = {0};
    AUTO_STRV marked = {0};
    if (box_view_open(box, box_head(box), BOX_WORKSPACE, &view, err) < 0)
        return -1;
    FOR_EACH(conflict, unpacking->conflicts, unpacking->conflict_count) {
        const struct box_entry *entry = box_view_find(&view, conflict->path);
        if (!entry)
            continue;
        if (box_view_set_base(&view, entry, entry->base.node.mode ?: 0644, buf_str(&conflict->base),
                              conflict->base.len, err) < 0)
            return -1;
        strv_add(&marked, conflict->path);
    }
    AUTO_REVIEW review = REVIEW_INIT;
    if (box_rewrite_and_rebase(box, BOX_WORKSPACE, &view, &(struct strv){0}, &marked, step, err) <
            0 ||
        review_list(box, NULL, REVIEW_HOST, BOX_PRESENT, &review, err) < 0)
        return -1;
    /* The host may have the very result already. */
    size_t count = 0;
    FOR_EACH(change, review.changes, review.count)
        count += change->conflict != REVIEW_NO_CONFLICT;
    if (count)
        remark("%zu file%s in conflict with yours; see 'cordon status'", count,
               count == 1 ? " is" : "s are");
    return 0;
}

static int fill(struct unpacking *unpacking, const char *root, struct box_upper *upper,
                struct error *err)
{
    const struct box_upper_paths *paths;
    if (box_upper_prepare(upper, &paths, err) < 0 || box_upper_start(upper, NULL, err) < 0)
        return -1;
    AUTO_FREE char *tree = path_join(box_upper_store(upper), paths->upper);
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    struct folder *folder = &unpacking->folders[unpacking->depth++];
    *folder = (struct folder){xstrdup(""), open(root, flags), open(tree, flags)};
    if (folder->host < 0 || folder->upper < 0)
        return error_sys(err, "cannot open %s", folder->host < 0 ? root : tree);
    while (unpacking->archive->name)
        if (take_change(unpacking, err) < 0)
            return -1;
    return go_to_parent(unpacking, "", err);
}

int transfer_unpack(struct transfer_archive *archive, struct box *box, const struct table *hidden,
                    const struct box_step *step, struct error *err)
{
    const char *root = box_workspace(box)->root;
    CLEANUP(free_unpacking)
    struct unpacking unpacking = {archive, hidden, xcalloc(MAX_DEPTH + 1, sizeof(struct folder))};
    const struct box_upper_volume volume = {BOX_WORKSPACE, root, true, &(struct strv){0}};
    struct box_upper *upper = box_upper_new(box, &volume, 1, step);
    int result = fill(&unpacking, root, upper, err) ?: box_upper_seal(upper, step, err);
    box_upper_free(upper);
    if (result < 0 || (unpacking.conflict_count && mark_conflicts(box, &unpacking, step, err) < 0))
        return -1;
    return unpacking.files;
}
