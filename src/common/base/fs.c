#include "common/base/fs.h"

#include "common/base/path.h"
#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_by_steps(int dir, const char *path, int flags, mode_t mode)
{
    AUTO_FD at = -1;
    for (;;) {
        size_t len = strcspn(path, "/");
        AUTO_FREE char *name = xstrndup(path, len);
        if (!len || streq(name, "..")) {
            errno = EXDEV;
            return -1;
        }
        if (!path[len])
            return openat(dir, name, flags, mode);
        dir = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        fd_close(&at);
        at = dir;
        if (at < 0)
            return -1;
        path += len + 1;
    }
}

int fs_open_beneath(int dir, const char *path, int flags, mode_t mode)
{
    flags |= O_NOFOLLOW | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY);
    if (!*path)
        path = ".";
    struct open_how how = {
        .flags = (uint64_t)flags,
        .mode = flags & O_CREAT ? mode & 07777 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
    if (fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN || errno == ENAMETOOLONG))
        return open_by_steps(dir, path, flags, mode);
    return fd;
}

int fs_open_parent(int dir, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return fs_open_beneath(dir, parent, O_PATH | O_DIRECTORY, 0);
}

int fs_stat_beneath(int dir, const char *path, struct stat *st)
{
    AUTO_FD fd = fs_open_beneath(dir, path, O_PATH, 0);
    return fd < 0 ? -1 : fstat(fd, st);
}

char *fs_read_link(int dir, const char *name)
{
    for (size_t size = 256;; size *= 4) {
        AUTO_FREE char *target = xmalloc(size);
        ssize_t len = readlinkat(dir, name, target, size);
        if (len < 0)
            return NULL;
        if ((size_t)len < size) {
            target[len] = '\0';
            return TAKE(target);
        }
    }
}

static char *resolve(const char *path, int *links_left)
{
    char *real = realpath(path, NULL);
    if (real || errno == ENAMETOOLONG || strlen(path) >= PATH_MAX || streq(path, "/"))
        return real ? real : xstrdup(path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *folder = resolve(parent, links_left);
    AUTO_FREE char *target = *links_left > 0 ? fs_read_link(AT_FDCWD, path) : NULL;
    AUTO_FREE char *next = path_absolute(folder, target ?: path_name(path));
    *links_left -= target != NULL;
    return target ? resolve(next, links_left) : TAKE(next);
}

char *fs_resolve(const char *path)
{
    enum { MAX_LINKS = 40 };
    return resolve(path, &(int){MAX_LINKS});
}

int fs_read_file(int dir, const char *path, size_t max, struct buf *out, struct error *err)
{
    AUTO_FD fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd >= 0 && fd_read_all(fd, out, max) == 0)
        return 0;
    if (errno == EFBIG)
        return error_code(err, EFBIG, "%s is larger than the limit of %zu bytes", path, max);
    return error_sys(err, "cannot read %s", path);
}

int fs_read_regular(const char *path, struct buf *out, struct stat *st)
{
    struct stat own;
    st = st ? st : &own;
    if (stat(path, st) < 0)
        return -1;
    if (!S_ISREG(st->st_mode)) {
        errno = EINVAL;
        return -1;
    }
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? -1 : fd_read_all(fd, out, FS_REGULAR_MAX);
}

static int sync_folder(int dir, const char *path)
{
    AUTO_FD fd = openat(dir, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -1 : fsync(fd);
}

int fs_replace_file(int dir, const char *path, const void *bytes, size_t len, mode_t mode,
                    bool durable, struct error *err)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *unique = fs_random_name(12);
    AUTO_FREE char *name = xasprintf(".tmp-%s", unique);
    AUTO_FREE char *temporary = path_join(parent, name);
    AUTO_FD fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "cannot write %s", path);
    if (fd_write_all(fd, bytes, len) < 0 || fchmod(fd, mode) < 0 || (durable && fsync(fd) < 0) ||
        renameat(dir, temporary, dir, path) < 0) {
        error_sys(err, "cannot write %s", path);
        unlinkat(dir, temporary, 0);
        return -1;
    }
    if (durable && sync_folder(dir, parent) < 0)
        return error_sys(err, "cannot flush %s to disk", path);
    return 0;
}

int fs_make_folders(int dir, const char *path, mode_t mode, struct error *err)
{
    if (!*path || mkdirat(dir, path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno == ENOENT) {
        AUTO_FREE char *parent = path_parent(path);
        if (fs_make_folders(dir, parent, mode, err) < 0)
            return -1;
        if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
            return 0;
    }
    return error_sys(err, "cannot make the folder %s", path);
}

int fs_list(int dir, const char *path, struct strv *names, struct error *err)
{
    if (!*path)
        path = ".";
    AUTO_FD fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return error_sys(err, "cannot list %s", path);
    fd_take(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            break;
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            strv_add(names, entry->d_name);
    }
    int result = errno ? error_sys(err, "cannot list %s", path) : 0;
    closedir(stream);
    strv_sort(names);
    return result;
}

/* Opens a folder that is about to be emptied, first giving its owner every right on it. */
static int open_for_removal(int dir, const char *name)
{
    AUTO_FD fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return -1;
    if ((st.st_mode & S_IRWXU) != S_IRWXU) {
        /* The name may have become a link since, and fchmod refuses an O_PATH descriptor. */
        AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", fd);
        if (chmod(self, S_IRWXU) < 0)
            return -1;
    }
    return fd_take(&fd);
}

/* Each level holds a descriptor, so what lies deeper than this moves up to the root instead. */
enum { REMOVAL_DEPTH = 64 };

static int remove_entry(int root, int dir, const char *name, int depth)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
        return 0;
    AUTO_FD folder = open_for_removal(dir, name);
    if (folder < 0)
        return errno == ENOENT ? 0 : -1;
    if (depth == REMOVAL_DEPTH) {
        AUTO_FREE char *unique = fs_random_name(16);
        return renameat(dir, name, root, unique);
    }
    for (;;) {
        AUTO_STRV names = {0};
        if (fs_list(folder, "", &names, NULL) < 0)
            return errno == ENOENT ? 0 : -1;
        for (size_t i = 0; i < names.len; i++)
            if (remove_entry(depth ? root : folder, folder, names.items[i], depth + 1) < 0)
                return -1;
        if (unlinkat(dir, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return 0;
        if (errno != ENOTEMPTY || !names.len)
            return -1;
    }
}

int fs_remove_tree(int dir, const char *path, struct error *err)
{
    if (remove_entry(-1, dir, path, 0) < 0)
        return error_sys(err, "cannot remove %s", path);
    return 0;
}

uint64_t fs_measure_tree(int dir, const char *path, uint64_t per_file)
{
    enum { BLOCK_SIZE = 512 };
    uint64_t bytes = 0;
    struct stat st;
    AUTO_STRV pending = {0};
    if (fs_stat_beneath(dir, path, &st) == 0)
        bytes = (uint64_t)st.st_blocks * BLOCK_SIZE;
    strv_add(&pending, path);
    while (pending.len) {
        AUTO_FREE char *folder = xstrdup(pending.items[pending.len - 1]);
        strv_remove(&pending, pending.len - 1);
        AUTO_FD fd = fs_open_beneath(dir, folder, O_RDONLY | O_DIRECTORY, 0);
        AUTO_STRV names = {0};
        if (fd >= 0)
            fs_list(fd, "", &names, NULL);
        for (size_t i = 0; i < names.len; i++) {
            if (fstatat(fd, names.items[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
                continue;
            uint64_t size = (uint64_t)st.st_blocks * BLOCK_SIZE + per_file;
            if (S_ISDIR(st.st_mode))
                strv_add_owned(&pending, path_join(folder, names.items[i]));
            else if (st.st_nlink > 1)
                size /= st.st_nlink;
            bytes += size;
        }
    }
    return bytes;
}

char *fs_random_name(size_t digits)
{
    uint64_t words[2];
    if (getrandom(words, sizeof(words), GRND_INSECURE) != sizeof(words))
        abort();
    char *name = xasprintf("%016" PRIx64 "%016" PRIx64, words[0], words[1]);
    name[digits] = '\0';
    return name;
}
