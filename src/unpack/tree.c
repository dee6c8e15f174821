#include "unpack/tree.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/xattr.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

/* Counting each entry as a block also bounds how many there can be. */
enum { ENTRY_BYTES = 4096, LINKS_MAX = 40 };

/* A folder, and the time that it is to end with. */
struct dated {
    struct timespec time;
    char path[];
};

struct tree {
    int root;
    struct archive *tar;
    bool has_lower;
    /* A whiteout spares what its own layer wrote. A layer can have a million paths, so these are
     * their hashes. */
    struct table written;
    struct table times; /* from an inode to its struct dated */
    char *folder;       /* of the last entry, which is likely to be that of the next */
    int parent;
};

int tree_open(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    long fd;
    /* A rename or a mount anywhere on the machine makes the kernel give up on a "..". */
    while ((fd = syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof(how))) < 0 &&
           errno == EAGAIN)
        continue;
    return (int)fd;
}

static char *key_of(const char *path)
{
    return xasprintf("%" PRIx64, hash_bytes(path, strlen(path)));
}

static void note_written(struct tree *tree, const char *path)
{
    AUTO_FREE char *key = key_of(path);
    if (table_has(&tree->written, key))
        return;
    table_put(&tree->written, key, NULL);
    AUTO_FREE char *above = path_parent(path);
    if (*above)
        note_written(tree, above);
}

/* With no `time`, the folder keeps the one that it has. Links give it many paths, but one inode. */
static void set_time(struct tree *tree, int fd, const char *path, const struct timespec *time)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return;
    AUTO_FREE char *key = xasprintf("%jx", (uintmax_t)st.st_ino);
    struct table_slot *slot = table_slot(&tree->times, key, strlen(key));
    if (slot->value && !time)
        return;
    struct dated *dated = xmalloc(sizeof(*dated) + strlen(path) + 1);
    dated->time = time ? *time : st.st_mtim;
    memcpy(dated->path, path, strlen(path) + 1);
    free(slot->value);
    slot->value = dated;
}

/* Makes what is missing, also where a link leads. The folder keeps its time whatever it gains. */
static int open_folder(struct tree *tree, const char *path, int links)
{
    int fd = tree_open(tree->root, path, O_PATH | O_DIRECTORY);
    if (fd < 0 && errno == ENOENT && *path && links < LINKS_MAX) {
        AUTO_FREE char *above = path_parent(path);
        AUTO_FD parent = open_folder(tree, above, links);
        AUTO_FREE char *target = parent < 0 ? NULL : fs_read_link(parent, path_name(path));
        if (target) {
            AUTO_FREE char *start = path_join("/", above);
            AUTO_FREE char *next = path_absolute(start, target);
            return open_folder(tree, next + 1, links + 1);
        }
        if (parent < 0 || mkdirat(parent, path_name(path), 0755) < 0)
            return -1;
        fd = tree_open(tree->root, path, O_PATH | O_DIRECTORY);
    }
    if (fd >= 0)
        set_time(tree, fd, path, NULL);
    return fd;
}

static int enter(struct tree *tree, const char *folder)
{
    if (tree->folder && streq(tree->folder, folder))
        return 0;
    free(TAKE(tree->folder));
    fd_close(&tree->parent);
    if ((tree->parent = open_folder(tree, folder, 0)) < 0)
        return -1;
    tree->folder = xstrdup(folder);
    return 0;
}

/* Removes what lower layers put at a path, or with `stays` only what they put below it. */
static int white_out(struct tree *tree, const char *path, bool stays)
{
    AUTO_FREE char *key = key_of(path);
    AUTO_FREE char *above = path_parent(path);
    if (!stays && !table_has(&tree->written, key))
        return enter(tree, above) < 0 ? -1 : fs_remove_tree(tree->parent, path_name(path), NULL);
    AUTO_FD folder = tree_open(tree->root, path, O_PATH | O_DIRECTORY | (stays ? 0 : O_NOFOLLOW));
    AUTO_STRV names = {0};
    if (folder >= 0 && fs_list(folder, "", &names, NULL) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        if (white_out(tree, child, false) < 0)
            return -1;
    }
    return 0;
}

/* Without leading slashes, "." and ".."; or NULL with errno set, to EXDEV if it leads outside. */
static char *plain_path(const char *name)
{
    errno = name ? ENAMETOOLONG : EILSEQ;
    if (!name || strlen(name) >= PATH_MAX)
        return NULL;
    AUTO_STRV parts = {0};
    AUTO_STRV kept = {0};
    strv_split(&parts, name, strlen(name), '/');
    for (size_t i = 0; i < parts.len; i++) {
        bool climbs = streq(parts.items[i], "..");
        if (climbs && !kept.len) {
            errno = EXDEV;
            return NULL;
        }
        if (climbs)
            strv_remove(&kept, kept.len - 1);
        else if (!streq(parts.items[i], "."))
            strv_add(&kept, parts.items[i]);
    }
    return strv_join(&kept, "/");
}

static struct timespec time_of(struct archive_entry *entry)
{
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

/* Root may enter and change any folder and read any file, by capabilities that a jail lacks. */
static mode_t mode_of(struct archive_entry *entry)
{
    mode_t mode = archive_entry_perm(entry) & 07777;
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return mode | S_IRWXU;
    return mode & S_IRUSR ? mode : mode | S_IRUSR | S_IWUSR;
}

/* The other kinds take privilege, and OverlayFS would obey its own. */
static void set_attributes(int fd, struct archive_entry *entry)
{
    const char *name = NULL;
    const void *value = NULL;
    size_t len = 0;
    while (archive_entry_xattr_next(entry, &name, &value, &len) == ARCHIVE_OK)
        if (text_after(name, "user.") && !text_after(name, "user.overlay."))
            (void)!fsetxattr(fd, name, value, len, 0);
}

static int write_content(struct tree *tree, struct archive_entry *entry, int fd)
{
    const void *bytes = NULL;
    size_t len = 0;
    la_int64_t offset = 0, end = 0, size = archive_entry_size(entry);
    int status;
    while ((status = archive_read_data_block(tree->tar, &bytes, &len, &offset)) == ARCHIVE_OK) {
        /* The map of a sparse file could pass the size that has been counted. */
        if (offset < end || offset > size || len > (uint64_t)(size - offset))
            break;
        if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) || fd_write_all(fd, bytes, len) < 0)
            return -1;
        end = offset + (la_int64_t)len;
    }
    errno = EBADMSG;
    return status != ARCHIVE_EOF ? -1 : end < size ? ftruncate(fd, size) : 0;
}

/* A device becomes an empty file, since no user can make one. */
static int make_file(struct tree *tree, struct archive_entry *entry, const char *name)
{
    mode_t mode = mode_of(entry);
    /* Attributes need the right to write, and a write clears the set-ID bits. */
    mode_t first = archive_entry_xattr_reset(entry) ? S_IRUSR | S_IWUSR : mode & 0777;
    AUTO_FD fd = openat(tree->parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, first);
    if (fd < 0 || write_content(tree, entry, fd) < 0)
        return -1;
    set_attributes(fd, entry);
    if (first != mode && fchmod(fd, mode) < 0)
        return -1;
    return futimens(fd, (struct timespec[]){time_of(entry), time_of(entry)});
}

static int make_folder(struct tree *tree, struct archive_entry *entry, const char *name)
{
    mode_t mode = mode_of(entry);
    bool is_new = mkdirat(tree->parent, name, mode) == 0;
    if (!is_new && errno != EEXIST)
        return -1;
    AUTO_FD fd = openat(tree->parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        errno = errno == ENOTDIR || errno == ELOOP ? EEXIST : errno;
        return -1;
    }
    AUTO_FREE char *path = path_join(tree->folder, name);
    const struct timespec time = time_of(entry);
    set_time(tree, fd, path, &time);
    archive_entry_xattr_reset(entry);
    set_attributes(fd, entry);
    /* mkdir takes the set-group-ID bit from the parent, not from the mode. */
    return fchmod(fd, mode);
}

static int make_hard_link(struct tree *tree, struct archive_entry *entry, const char *name)
{
    AUTO_FREE char *target = plain_path(archive_entry_hardlink(entry));
    AUTO_FREE char *above = target ? path_parent(target) : NULL;
    AUTO_FD folder = above ? tree_open(tree->root, above, O_PATH | O_DIRECTORY) : -1;
    return folder < 0 ? -1 : linkat(folder, path_name(target), tree->parent, name, 0);
}

/* Fails with EEXIST if something is in the way. */
static int make_entry(struct tree *tree, struct archive_entry *entry, const char *name)
{
    mode_t type = archive_entry_filetype(entry);
    if (archive_entry_hardlink(entry))
        return make_hard_link(tree, entry, name);
    if (type == AE_IFDIR)
        return make_folder(tree, entry, name);
    if (type != AE_IFLNK && type != AE_IFIFO)
        return make_file(tree, entry, name);
    if (type == AE_IFLNK ? symlinkat(archive_entry_symlink(entry) ?: "", tree->parent, name) < 0
                         : mkfifoat(tree->parent, name, mode_of(entry)) < 0)
        return -1;
    return utimensat(tree->parent, name, (struct timespec[]){time_of(entry), time_of(entry)},
                     AT_SYMLINK_NOFOLLOW);
}

static int apply_whiteout(struct tree *tree, const char *folder, const char *name)
{
    const char *hidden = text_after(name, WHITEOUT);
    if (streq(name, OPAQUE))
        return white_out(tree, folder, true);
    errno = EXDEV;
    if (!*hidden || !path_is_plain(hidden))
        return -1;
    AUTO_FREE char *path = path_join(folder, hidden);
    AUTO_FD found = tree_open(tree->root, path, O_PATH | O_NOFOLLOW);
    return found < 0 ? 0 : white_out(tree, path, false);
}

static int apply_entry(struct tree *tree, struct archive_entry *entry)
{
    AUTO_FREE char *path = plain_path(archive_entry_pathname(entry));
    if (!path || !*path)
        return path ? 0 : -1;
    AUTO_FREE char *folder = path_parent(path);
    const char *name = path_name(path);
    if (text_after(name, WHITEOUT))
        return tree->has_lower ? apply_whiteout(tree, folder, name) : 0;
    if (enter(tree, folder) < 0)
        return -1;
    if (make_entry(tree, entry, name) < 0) {
        if (errno != EEXIST || fs_remove_tree(tree->parent, name, NULL) < 0 ||
            make_entry(tree, entry, name) < 0)
            return -1;
    }
    if (tree->has_lower)
        note_written(tree, path);
    return 0;
}

static int explain(const struct tree *tree, struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry) ?: "?", *link = archive_entry_hardlink(entry);
    if (errno == EXDEV)
        return error_set(err, "its entry '%.200s' leads outside the image", name);
    if (errno == EBADMSG)
        return error_set(err, "it is damaged in '%.200s': %s", name,
                         archive_error_string(tree->tar) ?: "the content does not fit the size");
    return link ? error_sys(err, "cannot link '%.200s' to '%.200s'", name, link)
                : error_sys(err, "cannot unpack '%.200s'", name);
}

static int apply_entries(struct tree *tree, uint64_t max, uint64_t *bytes, struct error *err)
{
    struct archive_entry *entry = NULL;
    int status;
    /* It warns of each name that the C locale cannot spell, and hands over its bytes. */
    while ((status = archive_read_next_header(tree->tar, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        uint64_t size = (uint64_t)archive_entry_size(entry);
        uint64_t cost = size < ENTRY_BYTES ? ENTRY_BYTES : size;
        if (cost > max - *bytes)
            return error_code(err, EFBIG, "it is too large");
        *bytes += cost;
        if (apply_entry(tree, entry) < 0)
            return explain(tree, entry, err);
    }
    if (status == ARCHIVE_EOF)
        return 0;
    return error_set(err, "it is damaged: %s", archive_error_string(tree->tar) ?: "it is no tar");
}

static void finish(struct tree *tree)
{
    FOR_EACH(slot, tree->times.slots, tree->times.cap) {
        AUTO_FREE struct dated *dated = slot->value;
        AUTO_FD fd = dated ? tree_open(tree->root, dated->path, O_RDONLY | O_DIRECTORY) : -1;
        struct stat st;
        if (fd >= 0 && fstat(fd, &st) == 0 && st.st_ino == strtoull(slot->key, NULL, 16))
            (void)!futimens(fd, (struct timespec[]){dated->time, dated->time});
    }
    table_free(&tree->times);
    table_free(&tree->written);
    free(tree->folder);
    fd_close(&tree->parent);
    archive_read_free(tree->tar);
}

int tree_apply(int root, archive_read_callback *read, void *context, uint64_t max, uint64_t *bytes,
               struct error *err)
{
    AUTO_STRV lower = {0};
    if (fs_list(root, "", &lower, err) < 0)
        return -1;
    CLEANUP(finish) struct tree tree = {root, archive_read_new(), lower.len > 0, .parent = -1};
    if (!tree.tar)
        alloc_exhausted();
    archive_read_support_format_tar(tree.tar);
    archive_read_support_format_empty(tree.tar);
    *bytes = 0;
    if (archive_read_open(tree.tar, context, NULL, read, NULL) != ARCHIVE_OK)
        return error_set(err, "it is not a tar archive, plain or compressed with gzip or zstd");
    return apply_entries(&tree, max, bytes, err);
}
