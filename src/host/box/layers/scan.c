#include "host/box/layers/scan.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    /* A deletion costs a command almost nothing, so only so much of it is worth copying. Past that
     * a base is its inode and times alone, which can still tell that the host did not change it. */
    KEPT_DELETIONS = 64 << 20,
    KEPT_DELETED_FILE = 4 << 20,
    TALLY_PATHS = 3,
};

/* A folder to visit. Paths, not descriptors, are kept, so that depth costs none. */
struct visit {
    char *path;
    bool in_upper;
    bool lists_host;    /* the upper layer newly covers it, so all that the host has is a base */
    bool sees_host;     /* no older layer covers it */
    bool is_fresh;      /* the upper layer covers it, so all that it holds is new */
    bool is_uncovered;  /* opaque, or in such a folder, though it only stands for the host's */
    bool is_hidden;     /* the jail was not shown the host's */
    bool has_changed;   /* on the host since the mount: its entries, or its place */
    bool has_moved;     /* the host's folder at this path may not be the one that the jail saw */
    bool is_unreadable; /* on the host */
    bool *in_lower;     /* for each lower layer, whether its folder takes part */
};

struct walk {
    const struct box_scan *scan;
    struct box_scan_result *result;
    int upper;
    int host;
    struct stat host_root;
    int *lowers; /* oldest first */
    size_t lower_count;
    struct visit *visits;
    size_t visit_count;
    uint64_t kept_deletions;
    struct table hidden;
    struct strv uncovered;
};

/* The folder being visited, in each place; -1 where it is not. */
struct folder {
    const struct visit *visit;
    int upper;
    int host;
    int *lowers;
    bool is_unreadable; /* on the host */
};

/* One name in that folder. */
struct lookup {
    const char *name;
    struct stat upper; /* st_mode is 0 where there is nothing */
    struct stat host;
    struct stat before; /* what the jail saw when it was mounted */
    int before_in;      /* the folder that holds that */
    bool in_lowers;
    enum box_scan_choice choice;
    const struct box_base *rebased;
    struct visit below;
};

static bool changed_since_start(const struct walk *walk, const struct stat *st)
{
    return clock_changed_since(st, &walk->host_root, walk->scan->started_ns);
}

/* Looks the name up as OverlayFS does: newest first, and no further than what covers it. */
static int look_below(const struct walk *walk, const struct folder *folder, struct lookup *seen)
{
    seen->below.sees_host = folder->visit->sees_host;
    for (size_t i = walk->lower_count; i-- > 0;) {
        struct stat st;
        if (folder->lowers[i] < 0)
            continue;
        if (box_access_stat(folder->lowers[i], seen->name, &st) < 0) {
            if (errno != ENOENT)
                return -1;
            continue;
        }
        if (!seen->in_lowers && !box_layer_is_whiteout(&st)) {
            seen->before = st;
            seen->before_in = folder->lowers[i];
        }
        seen->in_lowers = true;
        seen->below.in_lower[i] = S_ISDIR(st.st_mode);
        int covers = S_ISDIR(st.st_mode) ? box_layer_is_opaque(folder->lowers[i], seen->name) : 1;
        if (covers) {
            seen->below.sees_host = false;
            return covers < 0 ? -1 : 0;
        }
    }
    return 0;
}

/* Git's own files change at every turn, and git checks them itself. */
static bool is_in_work_tree(const struct walk *walk, const char *path)
{
    return streq(walk->scan->key, BOX_WORKSPACE_KEY) && !path_below(path, ".git");
}

/* A rename changes the ctime of the folder and of its parent, and leaves no trace on what it holds.
 * Saving a file in each does the same, and only the listing can tell the two apart. */
static bool may_have_moved(const struct walk *walk, const struct visit *parent, const char *path,
                           const struct stat *host)
{
    return is_in_work_tree(walk, path) &&
           (parent->has_moved || (parent->has_changed && changed_since_start(walk, host))) &&
           !box_listing_is_same_folder(walk->scan->listing, walk->host, path,
                                       walk->scan->started_ns);
}

static int look(const struct walk *walk, const struct folder *folder, const char *path,
                struct lookup *seen)
{
    if (folder->upper >= 0 && box_access_stat(folder->upper, seen->name, &seen->upper) < 0 &&
        errno != ENOENT)
        return -1;
    if (look_below(walk, folder, seen) < 0)
        return -1;
    struct visit *below = &seen->below;
    below->is_unreadable = folder->is_unreadable || (folder->host >= 0 &&
                                                     fstatat(folder->host, seen->name, &seen->host,
                                                             AT_SYMLINK_NOFOLLOW) < 0 &&
                                                     errno != ENOENT);
    below->is_hidden =
        folder->visit->is_hidden || (seen->host.st_mode && table_has(&walk->hidden, path));
    if (!seen->in_lowers && !below->is_hidden) {
        seen->before = seen->host;
        seen->before_in = folder->host;
    }
    if (S_ISDIR(seen->host.st_mode)) {
        below->has_moved = may_have_moved(walk, folder->visit, path, &seen->host);
        below->has_changed = below->has_moved || changed_since_start(walk, &seen->host);
    } else {
        /* Below a name that the host is known to have lacked, it has removed nothing. */
        below->has_changed = folder->visit->has_changed && !seen->rebased;
    }
    return 0;
}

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

static bool is_git_object(const struct walk *walk, const char *path)
{
    bool in_repository = !streq(walk->scan->key, BOX_WORKSPACE_KEY) || text_after(path, ".git/");
    return walk->scan->records_bases && in_repository &&
           (text_after(path, "objects/") || strstr(path, "/objects/"));
}

/* Opening a file for writing copies it up, and so does git when it renews an object's time. */
static bool is_needless_copy(const struct walk *walk, const struct folder *folder, const char *path,
                             const struct lookup *seen)
{
    const struct stat *now = &seen->upper, *before = &seen->before;
    if (folder->visit->is_fresh || !S_ISREG(now->st_mode) || now->st_mode != before->st_mode ||
        now->st_size != before->st_size || now->st_nlink != 1)
        return false;
    if (clock_ns_of(now->st_mtim) != clock_ns_of(before->st_mtim) && !is_git_object(walk, path))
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

static bool is_object_folder(const struct walk *walk, const struct folder *folder, const char *path)
{
    const char *name = path_name(path);
    return !folder->visit->is_fresh && is_git_object(walk, path) &&
           streq(path_name(folder->visit->path), "objects") && strlen(name) == 2 &&
           strspn(name, "0123456789abcdef") == 2;
}

/* `git gc` removes the folders of loose objects, and what the host commits later would be hidden
 * with them. Objects are named by their content, so those that show again do no harm. Returns
 * whether the entry has gone from the layer. */
static bool uncover_objects(const struct walk *walk, const struct folder *folder, const char *path,
                            const struct lookup *seen)
{
    if (!is_object_folder(walk, folder, path))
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
    if (entry->base.node.type != BOX_FILE || is_git_object(walk, entry->path))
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
    if (!folder->visit->has_changed || !is_in_work_tree(walk, path))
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

static int record_base(struct walk *walk, const struct folder *folder, const struct lookup *seen,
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
             (folder->visit->has_moved || changed_since_start(walk, &seen->host)))
        base->state = BOX_BASE_UNKNOWN;
    if (base->state != BOX_BASE_KNOWN || !is_worth_keeping(walk, entry))
        return 0;
    return keep_content(walk, folder->host, seen->name, base);
}

void box_tally_add(struct box_tally *tally, uint64_t *count, const char *path, bool was_folder)
{
    ++*count;
    if (tally->paths.len < TALLY_PATHS)
        strv_printf(&tally->paths, "%s%s", path, was_folder ? "/" : "");
}

static void count_change(struct walk *walk, const struct folder *folder, const struct lookup *seen,
                         const struct box_entry *entry)
{
    bool is_folder = entry->now.type == BOX_FOLDER;
    if (!is_folder || entry->covers || seen->upper.st_mode != seen->before.st_mode)
        walk->result->changes = true;
    if (is_folder || path_below(entry->path, ".git"))
        return;
    struct box_tally *tally = &walk->result->tally;
    uint64_t *count = entry->now.type == BOX_ABSENT                      ? &tally->deleted
                      : seen->before.st_mode && !folder->visit->is_fresh ? &tally->modified
                                                                         : &tally->added;
    box_tally_add(tally, count, entry->path, S_ISDIR(seen->before.st_mode));
}

/* OverlayFS makes each new folder opaque, also one that is made for a folder of the host's. */
static int describe_upper(struct walk *walk, const struct folder *folder, struct lookup *seen,
                          struct box_entry *entry)
{
    if (!box_layer_is_whiteout(&seen->upper))
        entry->now = box_node_of(&seen->upper);
    if (entry->now.type == BOX_FOLDER && strlen(entry->path) > BOX_LONGEST_PATH)
        entry->now.type = BOX_SPECIAL;
    bool is_folder = entry->now.type == BOX_FOLDER;
    int covers = is_folder ? box_layer_is_opaque(folder->upper, seen->name) : 1;
    bool is_hosts = is_folder && seen->rebased && seen->rebased->is_common &&
                    seen->rebased->node.type == BOX_FOLDER && !folder->visit->is_fresh &&
                    seen->below.sees_host;
    seen->below.is_uncovered = is_hosts && (covers || folder->visit->is_uncovered);
    if (is_hosts && covers)
        strv_add(&walk->uncovered, entry->path);
    entry->covers = !is_folder || (covers && !is_hosts && seen->choice != BOX_SCAN_COVERED &&
                                   !is_object_folder(walk, folder, entry->path));
    return covers < 0 ? -1 : 0;
}

/* An opaque folder needs no whiteout for what the jail has deleted in it, but it will now. */
static int find_deletion(const struct walk *walk, const struct folder *folder, struct lookup *seen)
{
    if (seen->upper.st_mode || !folder->visit->is_uncovered || !seen->rebased ||
        folder->upper < 0 || (seen->in_lowers && !seen->before.st_mode))
        return 0;
    seen->upper = (struct stat){.st_mode = S_IFCHR};
    if (walk->scan->is_live || box_layer_make_whiteout(folder->upper, seen->name) == 0)
        return 0;
    return box_access_gained() ? box_layer_make_whiteout(folder->upper, seen->name) : -1;
}

/* Returns whether an entry of the upper layer is to be left out of the index. */
static bool leave_out(struct walk *walk, const struct folder *folder, const char *path,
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

static void plan_visit(struct walk *walk, const struct folder *folder, struct lookup *seen,
                       const struct box_entry *entry)
{
    struct visit *below = &seen->below;
    below->in_upper = entry->now.type == BOX_FOLDER;
    below->is_fresh = folder->visit->is_fresh || entry->covers;
    below->lists_host = walk->scan->records_bases && below->is_fresh && below->sees_host &&
                        S_ISDIR(seen->host.st_mode) && !is_git_object(walk, entry->path);
    if (!below->in_upper && !below->lists_host)
        return;
    below->path = xstrdup(entry->path);
    *PUSH(walk->visits, walk->visit_count) = *below;
    below->in_lower = NULL;
}

static int scan_lookup(struct walk *walk, const struct folder *folder, char **path,
                       struct lookup *seen)
{
    if (look(walk, folder, *path, seen) < 0)
        return -1;
    if (seen->choice == BOX_SCAN_IF_GONE && seen->upper.st_mode)
        return 0;
    if (find_deletion(walk, folder, seen) < 0)
        return -1;
    if ((!seen->upper.st_mode && !(folder->visit->lists_host && seen->host.st_mode)) ||
        leave_out(walk, folder, *path, seen))
        return 0;

    struct box_entry *entry = PUSH(walk->result->index.entries, walk->result->index.count);
    entry->path = TAKE(*path);
    entry->base.layer = (int)walk->lower_count;
    entry->layer = seen->upper.st_mode ? entry->base.layer : BOX_NO_LAYER;
    if (seen->upper.st_mode) {
        if (describe_upper(walk, folder, seen, entry) < 0)
            return -1;
        if (walk->scan->was_cut_short && entry->now.type == BOX_FILE)
            entry->content.state = BOX_UNCHECKED;
        count_change(walk, folder, seen, entry);
    }
    if (walk->scan->records_bases && folder->visit->sees_host && !seen->in_lowers &&
        record_base(walk, folder, seen, entry) < 0)
        return -1;
    plan_visit(walk, folder, seen, entry);
    return 0;
}

static int scan_name(struct walk *walk, const struct folder *folder, const char *name,
                     struct error *err)
{
    AUTO_FREE char *path = path_join(folder->visit->path, name);
    const struct box_scan *scan = walk->scan;
    struct lookup seen = {.name = name, .before_in = -1};
    seen.choice = scan->choose ? scan->choose(scan->context, path) : BOX_SCAN_TAKE;
    if (seen.choice == BOX_SCAN_IF_GONE && !folder->visit->lists_host &&
        !folder->visit->is_uncovered)
        return 0;
    seen.rebased = box_bases_find(scan->rebased, path);
    seen.below.in_lower = xcalloc(walk->lower_count, sizeof(bool));
    int result = scan_lookup(walk, folder, &path, &seen);
    if (result < 0)
        error_sys(err, "cannot record %s%s%s", folder->visit->path, *folder->visit->path ? "/" : "",
                  name);
    free(seen.below.in_lower);
    return result;
}

static void open_host_folder(const struct walk *walk, struct folder *folder)
{
    if (!folder->visit->sees_host)
        return;
    folder->is_unreadable = folder->visit->is_unreadable;
    if (walk->host < 0 || folder->is_unreadable)
        return;
    folder->host = fs_open_beneath(walk->host, folder->visit->path, O_PATH | O_DIRECTORY, 0);
    folder->is_unreadable = folder->host < 0 && !box_access_found_nothing();
}

static int open_folder(const struct walk *walk, struct folder *folder, struct error *err)
{
    const struct visit *visit = folder->visit;
    for (size_t i = 0; i < walk->lower_count; i++) {
        if (!visit->in_lower[i])
            continue;
        folder->lowers[i] = box_access_open(walk->lowers[i], visit->path, O_PATH | O_DIRECTORY);
        if (folder->lowers[i] < 0)
            return error_sys(err, "cannot open '%s' in a sealed layer", visit->path);
    }
    open_host_folder(walk, folder);
    if (visit->in_upper) {
        /* Through ".", so that a folder which can be read but not searched fails here. */
        AUTO_FREE char *inside = path_join(visit->path, ".");
        folder->upper = box_access_open(walk->upper, inside, O_RDONLY | O_DIRECTORY);
        if (folder->upper < 0 && !(walk->scan->is_live && box_access_found_nothing()))
            return error_sys(err, "cannot open '%s' in the upper layer", visit->path);
    }
    return 0;
}

static int scan_folder(struct walk *walk, const struct folder *folder, struct error *err)
{
    AUTO_STRV names = {0};
    AUTO_ERROR cause = {0};
    if (folder->upper >= 0 && fs_list(folder->upper, "", &names, &cause) < 0 &&
        cause.code != ENOENT)
        return error_move(err, &cause);
    /* What cannot be listed gets no base, and apply never deletes a path without one. */
    if (folder->visit->lists_host && folder->host >= 0)
        fs_list(folder->host, "", &names, NULL);
    if (folder->visit->is_uncovered) {
        box_bases_list(walk->scan->rebased, folder->visit->path, &names);
        strv_sort(&names);
    }
    for (size_t i = 0; i < names.len; i++)
        if ((i == 0 || !streq(names.items[i], names.items[i - 1])) &&
            scan_name(walk, folder, names.items[i], err) < 0)
            return -1;
    return 0;
}

static int visit_folder(struct walk *walk, struct visit visit, struct error *err)
{
    AUTO_FREE int *lowers = xcalloc(walk->lower_count, sizeof(*lowers));
    for (size_t i = 0; i < walk->lower_count; i++)
        lowers[i] = -1;
    struct folder folder = {.visit = &visit, .upper = -1, .host = -1, .lowers = lowers};
    int result = open_folder(walk, &folder, err) < 0 ? -1 : scan_folder(walk, &folder, err);
    fd_close(&folder.upper);
    fd_close(&folder.host);
    for (size_t i = 0; i < walk->lower_count; i++)
        fd_close(&lowers[i]);
    return result;
}

static int open_roots(struct walk *walk, struct error *err)
{
    const struct box_scan *scan = walk->scan;
    walk->lowers = xcalloc(scan->lowers->len, sizeof(*walk->lowers));
    for (size_t i = 0; i < scan->lowers->len; i++) {
        walk->lowers[i] = box_layer_open_tree(scan->layers_fd, scan->lowers->items[i], scan->key);
        if (walk->lowers[i] < 0)
            return error_sys(err, "cannot open layer %s", scan->lowers->items[i]);
        walk->lower_count++;
    }
    walk->upper = box_layer_open_tree(scan->layers_fd, scan->id, scan->key);
    if (walk->upper < 0)
        return error_sys(err, "cannot open layer %s", scan->id);
    return 0;
}

/* The jail keeps the folder that it was mounted on, whatever takes that folder's path. */
static void open_host(struct walk *walk, struct visit *root)
{
    const struct box_scan *scan = walk->scan;
    if (!scan->source)
        return;
    int listed = box_listing_root(scan->listing);
    walk->host = listed >= 0 ? fcntl(listed, F_DUPFD_CLOEXEC, 0)
                             : open(scan->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    root->is_unreadable = walk->host < 0 || fstat(walk->host, &walk->host_root) < 0 ||
                          (scan->source_inode && walk->host_root.st_ino != scan->source_inode);
    root->has_changed = root->is_unreadable || changed_since_start(walk, &walk->host_root);
    for (size_t i = 0; i < scan->hidden->len; i++)
        table_put(&walk->hidden, scan->hidden->items[i], NULL);
}

static void free_walk(struct walk *walk)
{
    for (size_t i = 0; i < walk->visit_count; i++) {
        free(walk->visits[i].path);
        free(walk->visits[i].in_lower);
    }
    for (size_t i = 0; i < walk->lower_count; i++)
        fd_close(&walk->lowers[i]);
    table_free(&walk->hidden);
    strv_free(&walk->uncovered);
    free(walk->visits);
    free(walk->lowers);
    fd_close(&walk->upper);
    fd_close(&walk->host);
}

/* This comes after the whiteouts in them, so that a scan can be cut short at any point. */
static int uncover_folders(const struct walk *walk, struct error *err)
{
    FOR_EACH(path, walk->uncovered.items, walk->uncovered.len) {
        AUTO_FD fd = box_access_open(walk->upper, *path, O_RDONLY | O_DIRECTORY);
        if (fd < 0 || (fremovexattr(fd, BOX_XATTR_OPAQUE) < 0 &&
                       (!box_access_gained() || fremovexattr(fd, BOX_XATTR_OPAQUE) < 0)))
            return error_sys(err, "cannot record %s", *path);
    }
    return 0;
}

int box_scan(const struct box_scan *scan, struct box_scan_result *out, struct error *err)
{
    AUTO_BOX_SCAN result = BOX_SCAN_EMPTY;
    CLEANUP(free_walk)
    struct walk walk = {.scan = scan, .result = &result, .upper = -1, .host = -1};
    if (open_roots(&walk, err) < 0)
        return -1;
    struct visit *root = PUSH(walk.visits, walk.visit_count);
    *root = (struct visit){.path = xstrdup(""), .in_upper = true, .sees_host = true};
    open_host(&walk, root);
    root->in_lower = xcalloc(walk.lower_count, sizeof(bool));
    for (size_t i = 0; i < walk.lower_count; i++)
        root->in_lower[i] = true;
    for (size_t i = 0; i < walk.visit_count; i++)
        if (visit_folder(&walk, walk.visits[i], err) < 0)
            return -1;
    if (!scan->is_live && uncover_folders(&walk, err) < 0)
        return -1;
    *out = result;
    result = BOX_SCAN_EMPTY;
    return 0;
}

void box_scan_free(struct box_scan_result *result)
{
    box_index_free(&result->index);
    fd_close(&result->bases);
    table_free(&result->spent);
    strv_free(&result->tally.paths);
}
