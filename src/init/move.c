#include "init/move.h"

#include "common/base/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Each level holds two descriptors. */
enum { MAX_DEPTH = 200 };

static int rename_at(const struct move_place *from, const struct move_place *to, unsigned flags)
{
    return syscall(SYS_renameat2, from->parent, from->name, to->parent, to->name, flags) < 0 ? errno
                                                                                             : 0;
}

/* With no more rights than the command that asked. Capabilities belong to the thread. */
static int rename_as_command(const struct move_place *from, const struct move_place *to,
                             unsigned flags)
{
    cap_t own = cap_get_proc();
    cap_t none = own ? cap_dup(own) : NULL;
    int code = EXDEV;
    if (none && cap_clear_flag(none, CAP_EFFECTIVE) == 0 && cap_set_proc(none) == 0) {
        code = rename_at(from, to, flags);
        cap_set_proc(own);
    }
    cap_free(none);
    cap_free(own);
    return code;
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Two places on one mount pass the kernel's first test, and fail the next for their names. */
static bool is_same_mount(int a, int b)
{
    return renameat(a, ".", b, ".") < 0 && errno != EXDEV;
}

static void copy_attributes(int from, int to)
{
    ssize_t len = flistxattr(from, NULL, 0);
    if (len <= 0)
        return;
    AUTO_FREE char *names = xmalloc((size_t)len);
    AUTO_FREE char *value = xmalloc(XATTR_SIZE_MAX);
    len = flistxattr(from, names, (size_t)len);
    for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = fgetxattr(from, names + at, value, XATTR_SIZE_MAX);
        if (size >= 0)
            fsetxattr(to, names + at, value, (size_t)size, 0);
    }
}

static int link_tree(int old_parent, const char *old_name, int new_parent, const char *new_name,
                     int depth, const atomic_bool *cancelled)
{
    AUTO_FD old = open_folder(old_parent, old_name);
    AUTO_STRV names = {0};
    struct stat st;
    if (old < 0 || depth > MAX_DEPTH || !is_same_mount(old, new_parent) || fstat(old, &st) < 0 ||
        fs_list(old, "", &names, NULL) < 0 || mkdirat(new_parent, new_name, 0700) < 0)
        return -1;
    AUTO_FD new = open_folder(new_parent, new_name);
    if (new < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        const char *name = names.items[i];
        struct stat entry;
        if (*cancelled)
            return -1;
        if (fstatat(old, name, &entry, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(entry.st_mode) ? link_tree(old, name, new, name, depth + 1, cancelled) < 0
                                   : linkat(old, name, new, name, 0) < 0 && errno != ENOENT)
            return -1;
    }
    /* OverlayFS marks a folder that took such links, and the first listing drops the mark. That
     * moves the ctime, which tar would take for a change while it reads. */
    strv_free(&names);
    fs_list(new, "", &names, NULL);
    copy_attributes(old, new);
    if (fchmod(new, st.st_mode & 07777) < 0)
        return -1;
    return futimens(new, (struct timespec[]){st.st_atim, st.st_mtim});
}

/* Takes the old tree away. What other processes put there after it was linked moves over. */
static void drain_tree(int old_parent, const char *old_name, int new_parent, const char *new_name,
                       int depth)
{
    AUTO_FD old = open_folder(old_parent, old_name);
    AUTO_FD new = open_folder(new_parent, new_name);
    AUTO_STRV names = {0};
    if (old < 0 || new < 0 || depth > MAX_DEPTH || fs_list(old, "", &names, NULL) < 0)
        return;
    for (size_t i = 0; i < names.len; i++) {
        const char *name = names.items[i];
        struct stat st, twin;
        if (fstatat(old, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        /* OverlayFS gives two links to one file different inode numbers, and must not be asked to
         * rename one over the other. */
        bool has_twin = fstatat(new, name, &twin, AT_SYMLINK_NOFOLLOW) == 0;
        if (S_ISDIR(st.st_mode) && has_twin)
            drain_tree(old, name, new, name, depth + 1);
        else if (has_twin && st.st_nlink > 1)
            unlinkat(old, name, 0);
        else
            renameat(old, name, new, name);
    }
    unlinkat(old_parent, old_name, AT_REMOVEDIR);
}

static char *scratch_name(void)
{
    AUTO_FREE char *unique = fs_random_name(12);
    return xasprintf(".cordon-rename-%s", unique);
}

static int rebuild(const struct move_place *from, const struct move_place *to, unsigned flags,
                   const atomic_bool *cancelled)
{
    AUTO_FREE char *name = scratch_name();
    struct move_place scratch = {to->parent, name};
    int code = link_tree(from->parent, from->name, to->parent, name, 0, cancelled) < 0
                   ? EXDEV
                   : rename_at(&scratch, to, flags);
    if (code)
        fs_remove_tree(to->parent, name, NULL);
    else
        drain_tree(from->parent, from->name, to->parent, to->name, 0);
    return code;
}

/* Leaves a folder where it is, but wholly in the upper layer. */
static int lift(const struct move_place *place, const atomic_bool *cancelled)
{
    AUTO_FREE char *name = scratch_name();
    struct move_place aside = {place->parent, name};
    struct stat st;
    if (fstatat(place->parent, place->name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode))
        return 0;
    int code = rebuild(place, &aside, 0, cancelled);
    return code ? code : rename_at(&aside, place, 0);
}

static bool is_full_folder(const struct move_place *place)
{
    AUTO_FD folder = open_folder(place->parent, place->name);
    AUTO_STRV names = {0};
    return folder >= 0 && fs_list(folder, "", &names, NULL) == 0 && names.len;
}

int move_folder(const struct move_place *from, const struct move_place *to, unsigned flags,
                const atomic_bool *cancelled)
{
    /* The kernel checks everything else before OverlayFS refuses. */
    int code = rename_as_command(from, to, flags);
    if (code != EXDEV || !is_same_mount(from->parent, to->parent))
        return code;
    if (flags & RENAME_EXCHANGE) {
        code = lift(from, cancelled);
        code = code ? code : lift(to, cancelled);
        return code ? code : rename_as_command(from, to, flags);
    }
    return is_full_folder(to) ? ENOTEMPTY : rebuild(from, to, flags, cancelled);
}
