#include "host/box/layers/scan.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "host/box/layers/scan_walk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { TALLY_PATHS = 3 };

bool box_scan_changed_since_start(const struct walk *walk, const struct stat *st)
{
    return clock_changed_since(st, &walk->host_root, walk->scan->started_ns);
}

/* Git's own files change at every turn, and git checks them itself. */
bool box_scan_is_in_work_tree(const struct walk *walk, const char *path)
{
    return streq(walk->scan->key, BOX_WORKSPACE_KEY) && !path_below(path, ".git");
}

bool box_scan_is_git_object(const struct walk *walk, const char *path)
{
    bool in_repository = !streq(walk->scan->key, BOX_WORKSPACE_KEY) || text_after(path, ".git/");
    /* A branch may be named objects/x. */
    return walk->scan->records_bases && in_repository && !text_after(path, "refs/") &&
           !strstr(path, "/refs/") && (text_after(path, "objects/") || strstr(path, "/objects/"));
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

/* A rename changes the ctime of the folder and of its parent, and leaves no trace on what it holds.
 * Saving a file in each does the same, and only the listing can tell the two apart. */
static bool may_have_moved(const struct walk *walk, const struct visit *parent, const char *path,
                           const struct stat *host)
{
    return box_scan_is_in_work_tree(walk, path) &&
           (parent->has_moved ||
            (parent->has_changed && box_scan_changed_since_start(walk, host))) &&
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
        below->has_changed = below->has_moved || box_scan_changed_since_start(walk, &seen->host);
    } else {
        /* Below a name that the host is known to have lacked, it has removed nothing. */
        below->has_changed = folder->visit->has_changed && !seen->rebased;
    }
    return 0;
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
                                   !box_scan_is_object_folder(walk, folder, entry->path));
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

static void plan_visit(struct walk *walk, const struct folder *folder, struct lookup *seen,
                       const struct box_entry *entry)
{
    struct visit *below = &seen->below;
    below->in_upper = entry->now.type == BOX_FOLDER;
    below->is_fresh = folder->visit->is_fresh || entry->covers;
    below->lists_host = walk->scan->records_bases && below->is_fresh && below->sees_host &&
                        S_ISDIR(seen->host.st_mode) && !box_scan_is_git_object(walk, entry->path);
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
        box_scan_leave_out(walk, folder, *path, seen))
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
        box_scan_record_base(walk, folder, seen, entry) < 0)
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
    root->has_changed = root->is_unreadable || box_scan_changed_since_start(walk, &walk->host_root);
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
