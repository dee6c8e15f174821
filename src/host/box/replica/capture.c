/* Writing to an upper layer what is no longer as the manifest has it. A step that is taken twice
 * does no harm, so a capture that was cut short is simply made again. The replica is a stranger's,
 * who may be changing it meanwhile: no link in it is followed. */
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "host/box/layers/layer.h"
#include "host/box/replica/internal.h"
#include "host/box/replica/relocate.h"

#include <fcntl.h>
#include <sys/xattr.h>

struct visit {
    char *path;
    mode_t mode;
    bool is_new;
    bool is_changed; /* so the upper layer must have it */
};

struct capture {
    struct replica_job *job;
    enum replica_capture_mode mode;
    int64_t filled_ns;
    int64_t began_ns;
    size_t top; /* the length of the volume's path */
    int upper;
    struct relocate_rules rules;
    struct visit *visits;
    size_t visit_count;
};

/* The folder being visited. */
struct folder {
    const struct visit *visit;
    int copy;  /* -1 if it has gone */
    int upper; /* -1 until it is needed */
    struct manifest_folder made;
};

/* Without a user namespace, nobody could read a layer's file that its owner cannot. */
static mode_t readable(mode_t mode)
{
    return (mode & 07777) | S_IRUSR | (S_ISDIR(mode) ? S_IXUSR : 0);
}

/* OverlayFS marks what it has copied up, and both it and sealing look for the mark. */
static void mark_origin(int fd)
{
    fsetxattr(fd, BOX_XATTR_ORIGIN, "", 0, 0);
}

static int add_parent(const struct capture *capture, int parent, const char *path)
{
    struct stat st = {.st_mode = S_IFDIR | 0755}, above;
    if ((fs_stat_beneath(capture->job->tree, path, &st) < 0 && !box_access_found_nothing()) ||
        fstat(parent, &above) < 0 || fchmod(parent, above.st_mode | S_IRWXU) < 0 ||
        mkdirat(parent, path_name(path), S_IRWXU) < 0 || fchmod(parent, above.st_mode) < 0)
        return -1;
    AUTO_FD made = fs_open_beneath(parent, path_name(path), O_RDONLY | O_DIRECTORY, 0);
    if (made < 0)
        return -1;
    mark_origin(made);
    return fchmod(made, readable(S_IFDIR | (st.st_mode & 07777))) < 0 ? -1 : fd_take(&made);
}

/* Opens a folder of the replica's in the upper layer, making it and its parents if need be. */
static int open_with_parents(const struct capture *capture, const char *path)
{
    const char *rest = path + capture->top;
    int fd = fs_open_beneath(capture->upper, rest + (*rest == '/'), O_RDONLY | O_DIRECTORY, 0);
    if (fd >= 0 || errno != ENOENT || !*rest)
        return fd;
    AUTO_FREE char *above = path_parent(path);
    AUTO_FD parent = open_with_parents(capture, above);
    return parent < 0 ? -1 : add_parent(capture, parent, path);
}

/* It is writable until the visit ends. */
static int open_upper(const struct capture *capture, struct folder *folder)
{
    if (folder->upper >= 0)
        return 0;
    folder->upper = open_with_parents(capture, folder->visit->path);
    return folder->upper < 0 ? -1 : fchmod(folder->upper, folder->visit->mode | S_IRWXU);
}

/* Makes room for a name. Returns 1 if something lies beneath it, else 0. */
static int clear(const struct capture *capture, struct folder *folder, const char *name,
                 const struct manifest_entry *old)
{
    struct stat st;
    if (open_upper(capture, folder) < 0)
        return -1;
    bool is_there = fstatat(folder->upper, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_there ? fs_remove_tree(folder->upper, name, NULL) < 0 : errno != ENOENT)
        return -1;
    return (old && old->facts.flags & MANIFEST_BENEATH) || (is_there && box_layer_is_whiteout(&st));
}

static int take_deletion(const struct capture *capture, struct folder *folder,
                         const struct manifest_entry *old)
{
    if (old->facts.flags & MANIFEST_FIXED || capture->mode == REPLICA_SALVAGE)
        return 0;
    int covers = clear(capture, folder, old->name, old);
    return covers <= 0 ? covers : box_layer_make_whiteout(folder->upper, old->name);
}

/* Opens what a command may have closed to its own user. While commands run, that must wait. */
static int open_anyway(const struct capture *capture, int dir, const char *path, int flags)
{
    int fd = fs_open_beneath(dir, path, flags, 0);
    struct stat st;
    if (fd >= 0 || errno != EACCES || capture->mode == REPLICA_LIVE ||
        fs_stat_beneath(dir, path, &st) < 0 || fchmodat(dir, path, readable(st.st_mode), 0) < 0)
        return fd;
    return fs_open_beneath(dir, path, flags, 0);
}

static int write_file(struct capture *capture, const struct folder *folder, const char *name,
                      int from, const struct stat *st, bool covers)
{
    AUTO_FREE char *path = path_join(folder->visit->path, name);
    AUTO_BUF text = {0};
    AUTO_FD to = openat(folder->upper, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int is_text = to < 0 ? -1 : relocate_read(&capture->rules, path, from, &text);
    if (is_text > 0)
        relocate_from_replica(capture->job->root, &text);
    if (is_text < 0 || (is_text ? fd_write_all(to, text.data, text.len) : fd_copy(from, to)) < 0 ||
        relocate_program_from_replica(capture->job->root, to) < 0)
        return -1;
    if (covers)
        mark_origin(to);
    return fchmod(to, readable(st->st_mode)) < 0
               ? -1
               : futimens(to, (struct timespec[]){st->st_atim, st->st_mtim});
}

static int write_other(const struct capture *capture, const struct folder *folder, const char *name,
                       int from, const struct stat *st)
{
    if (!S_ISLNK(st->st_mode))
        return mknodat(folder->upper, name, (st->st_mode & S_IFMT) | readable(st->st_mode), 0);
    AUTO_FREE char *target = fs_read_link(from, "");
    if (!target)
        return -1;
    const char *root = capture->job->root, *rest = path_below(target, root);
    return symlinkat(rest && *rest ? target + strlen(root) : target, folder->upper, name);
}

static bool is_in_upper(const struct capture *capture, struct folder *folder, const char *name)
{
    AUTO_FD copy = fs_open_beneath(folder->copy, name, O_RDONLY, 0);
    AUTO_FD kept =
        open_upper(capture, folder) < 0 ? -1 : fs_open_beneath(folder->upper, name, O_RDONLY, 0);
    return copy >= 0 && kept >= 0 && fd_same_content(copy, kept) == 1;
}

static bool is_unchanged(const struct capture *capture, struct folder *folder,
                         const struct manifest_entry *old, const struct stat *st)
{
    uint32_t doubt = capture->mode == REPLICA_LIVE ? MANIFEST_RACY : MANIFEST_LIVE;
    return manifest_is_current(&old->facts, st) &&
           (!(old->facts.flags & doubt) || is_in_upper(capture, folder, old->name));
}

static uint32_t doubts_about(const struct capture *capture, const struct stat *st)
{
    if (capture->mode != REPLICA_LIVE)
        return 0;
    return MANIFEST_LIVE | (clock_ns_of(st->st_ctim) >= capture->began_ns ? MANIFEST_RACY : 0);
}

/* Each of these two returns 1 and the new facts, or 0 if the old ones hold. */
static int take_file(struct capture *capture, struct folder *folder, const char *name,
                     const struct manifest_entry *old, struct stat *st, struct manifest_facts *out)
{
    if (old && is_unchanged(capture, folder, old, st)) {
        *out = old->facts;
        if (out->flags & MANIFEST_RACY)
            out->flags = (out->flags & ~MANIFEST_RACY) | doubts_about(capture, st);
        return 1;
    }
    if (capture->mode == REPLICA_SALVAGE && clock_ns_of(st->st_ctim) < capture->filled_ns)
        return 0;
    mode_t type = st->st_mode & S_IFMT;
    AUTO_FD from = open_anyway(capture, folder->copy, name, type == S_IFREG ? O_RDONLY : O_PATH);
    if (from < 0 || fstat(from, st) < 0 || (st->st_mode & S_IFMT) != type)
        return capture->mode == REPLICA_LIVE ? 0 : -1;
    struct stat kept;
    int covers = clear(capture, folder, name, old);
    if (covers < 0 ||
        (type == S_IFREG ? write_file(capture, folder, name, from, st, covers)
                         : write_other(capture, folder, name, from, st)) < 0 ||
        fstatat(folder->upper, name, &kept, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    *out = manifest_facts_of(st, manifest_stamp(&kept),
                             (covers ? MANIFEST_BENEATH : 0) | doubts_about(capture, st));
    return 1;
}

/* Without its alternates, a repository has none of the host's objects, and so is another one. */
static bool is_new_repository(const struct capture *capture, const struct folder *folder,
                              const char *name)
{
    if (!streq(name, ".git"))
        return false;
    AUTO_FREE char *info = path_join(folder->visit->path, ".git/objects/info");
    struct manifest_folder *listed = table_get(&capture->job->manifest.folders, info);
    const struct manifest_entry *entry =
        listed ? manifest_next(listed, &(size_t){0}, "alternates") : NULL;
    struct stat st;
    if (!entry || !(entry->facts.flags & MANIFEST_FIXED) ||
        fs_stat_beneath(folder->copy, ".git/objects/info/alternates", &st) == 0 ||
        !box_access_found_nothing())
        return false;
    listed->count = 0;
    return true;
}

static int take_folder(struct capture *capture, struct folder *folder, const char *name,
                       const struct manifest_entry *old, struct stat *st,
                       struct manifest_facts *out)
{
    mode_t mode = readable(st->st_mode);
    if (mode != (st->st_mode & 07777) &&
        (capture->mode == REPLICA_LIVE || fchmodat(folder->copy, name, mode, 0) < 0))
        return capture->mode == REPLICA_LIVE ? 0 : -1;
    st->st_mode = S_IFDIR | mode;
    bool is_new = !old || !S_ISDIR(old->facts.mode) || is_new_repository(capture, folder, name);
    int covers =
        is_new ? clear(capture, folder, name, old) : (int)(old->facts.flags & MANIFEST_BENEATH);
    if (covers < 0 || (is_new && box_layer_make_folder(folder->upper, name, covers) < 0))
        return -1;
    *out = manifest_facts_of(st, 0, covers ? MANIFEST_BENEATH : 0);
    *PUSH(capture->visits, capture->visit_count) = (struct visit){
        path_join(folder->visit->path, name), mode, is_new, is_new || out->mode != old->facts.mode};
    return 1;
}

static int take_name(struct capture *capture, struct folder *folder, const char *name,
                     const struct manifest_entry *old)
{
    struct manifest_facts facts;
    struct stat st;
    int taken = 0;
    if (fstatat(folder->copy, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno != ENOENT ? -1 : old ? take_deletion(capture, folder, old) : 0;
    if (!old || !(old->facts.flags & MANIFEST_FIXED))
        taken = (S_ISDIR(st.st_mode) ? take_folder : take_file)(capture, folder, name, old, &st,
                                                                &facts);
    if (taken > 0 || (taken == 0 && old))
        manifest_add(&capture->job->manifest, &folder->made, name, old, taken ? facts : old->facts);
    return taken < 0 ? -1 : 0;
}

static int take_names(struct capture *capture, struct folder *folder, const struct strv *names,
                      struct error *err)
{
    struct manifest_folder *listed = manifest_folder(&capture->job->manifest, folder->visit->path);
    size_t count = folder->visit->is_new ? 0 : listed->count;
    for (size_t i = 0, j = 0; i < names->len || j < count;) {
        int order = i == names->len ? 1
                    : j == count    ? -1
                                    : strcmp(names->items[i], listed->entries[j].name);
        const struct manifest_entry *old = order >= 0 ? &listed->entries[j++] : NULL;
        const char *name = order <= 0 ? names->items[i++] : old->name;
        if ((order > 0 ? take_deletion(capture, folder, old)
                       : take_name(capture, folder, name, old)) < 0)
            return error_sys(err, "cannot record /%s/%s", folder->visit->path, name);
    }
    manifest_replace(&capture->job->manifest, listed, &folder->made);
    return 0;
}

static void pass_through(struct capture *capture, const char *path,
                         const struct manifest_folder *listed)
{
    FOR_EACH(entry, listed->entries, listed->count)
        if (S_ISDIR(entry->facts.mode) && !(entry->facts.flags & MANIFEST_FIXED))
            *PUSH(capture->visits, capture->visit_count) =
                (struct visit){path_join(path, entry->name), entry->facts.mode & 07777};
}

static int capture_folder(struct capture *capture, struct folder *folder, struct error *err)
{
    const struct visit *visit = folder->visit;
    const struct manifest_folder *listed = manifest_folder(&capture->job->manifest, visit->path);
    if (listed->is_unchanged && !visit->is_changed) {
        pass_through(capture, visit->path, listed);
        return 0;
    }
    AUTO_STRV names = {0};
    folder->copy = open_anyway(capture, capture->job->tree, visit->path, O_RDONLY | O_DIRECTORY);
    if (folder->copy >= 0)
        manifest_stamp_copy(&folder->made.stamps, folder->copy,
                            capture->mode == REPLICA_LIVE ? capture->began_ns : INT64_MAX);
    if (folder->copy < 0 || fs_list(folder->copy, "", &names, NULL) < 0) {
        if (capture->mode == REPLICA_LIVE && !visit->is_new)
            return 0;
        if (capture->mode != REPLICA_LIVE && !box_access_found_nothing())
            return error_sys(err, "cannot read the copy of /%s", visit->path);
    }
    /* No layer can hold them, and the next jail must not find them. */
    for (; strlen(visit->path) - capture->top > REPLICA_LONGEST_PATH && names.len;
         strv_remove(&names, names.len - 1))
        if (capture->mode != REPLICA_LIVE)
            fs_remove_tree(folder->copy, names.items[names.len - 1], NULL);
    if (take_names(capture, folder, &names, err) < 0)
        return -1;
    if ((visit->is_changed && open_upper(capture, folder) < 0) ||
        (folder->upper >= 0 && fchmod(folder->upper, visit->mode) < 0))
        return error_sys(err, "cannot record /%s", visit->path);
    return 0;
}

int replica_capture_volume(struct replica_job *job, const char *path, const char *upper,
                           enum replica_capture_mode mode, int64_t filled_ns, struct error *err)
{
    AUTO_FD layer = openat(job->layers, upper, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat kept, st;
    if (layer < 0 || fstat(layer, &kept) < 0)
        return error_sys(err, "cannot open layer %s", upper);
    if (fs_stat_beneath(job->tree, path, &st) < 0 || !S_ISDIR(st.st_mode))
        st = kept;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    struct capture capture = {job, mode, filled_ns, clock_ns_of(now), strlen(path), layer};
    *PUSH(capture.visits, capture.visit_count) =
        (struct visit){xstrdup(path), readable(st.st_mode), false, st.st_mode != kept.st_mode};
    int result = 0;
    for (size_t i = 0; i < capture.visit_count; i++) {
        const struct visit visit = capture.visits[i];
        struct folder folder = {&visit, -1, -1};
        if (result == 0)
            result = capture_folder(&capture, &folder, err);
        fd_close(&folder.copy);
        fd_close(&folder.upper);
        free(folder.made.entries);
        free(visit.path);
    }
    free(capture.visits);
    relocate_rules_free(&capture.rules);
    return result;
}
