#include "common/base/mounts.h"

#include "common/base/fd.h"
#include "common/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef AT_RECURSIVE
#define AT_RECURSIVE 0x8000
#endif

enum { TABLE_MAX = 256 << 20, POINT_FIELD = 4 };

/* For these four, the MS_, ST_ and MOUNT_ATTR_ values are the same. */
#define RESTRICTIONS ((unsigned long)(MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC))

/* Linux 5.12. */
static int set_attributes(const char *path, int how, unsigned long flags)
{
#ifdef SYS_mount_setattr
    uint64_t attributes[4] = {flags};
    return (int)syscall(SYS_mount_setattr, AT_FDCWD, path, how | AT_SYMLINK_NOFOLLOW, attributes,
                        sizeof(attributes));
#else
    (void)path, (void)how, (void)flags;
    errno = ENOSYS;
    return -1;
#endif
}

/* An outer container's filter answers EPERM to calls that it does not know. */
static bool is_unknown_call(void)
{
    return errno == ENOSYS || errno == EPERM;
}

/* Restrictions that came from the host are locked, so a remount has to repeat them. */
static int remount(const char *path, unsigned long flags)
{
    struct statfs fs;
    if (statfs(path, &fs) < 0)
        return -1;
    flags |= (unsigned long)fs.f_flags & RESTRICTIONS;
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | flags, NULL);
}

int mounts_restrict(const char *path, unsigned long flags)
{
    if (set_attributes(path, 0, flags) == 0)
        return 0;
    return is_unknown_call() ? remount(path, flags) : -1;
}

int mounts_restrict_tree(const char *path, unsigned long flags)
{
    if (set_attributes(path, AT_RECURSIVE, flags) == 0)
        return 0;
    AUTO_STRV points = {0};
    if (!is_unknown_call() || remount(path, flags) < 0 || mounts_below(path, &points) < 0)
        return -1;
    /* A mount that init cannot reach, being covered or behind a closed folder, no command can. */
    for (size_t i = 0; i < points.len; i++)
        if (remount(points.items[i], flags) < 0 && errno != EACCES && errno != ENOENT &&
            errno != EINVAL)
            return -1;
    return 0;
}

/* The table writes a space, a tab, a newline and a backslash as \ooo. */
static void unescape(char *text)
{
    char *out = text;
    while (*text) {
        if (*text == '\\' && strspn(text + 1, "01234567") >= 3) {
            *out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 4;
        } else {
            *out++ = *text++;
        }
    }
    *out = '\0';
}

int mounts_below(const char *folder, struct strv *points)
{
    AUTO_FD fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    AUTO_BUF table = {0};
    if (fd < 0 || fd_read_all(fd, &table, TABLE_MAX) < 0)
        return -1;
    AUTO_STRV lines = {0};
    strv_split(&lines, buf_str(&table), table.len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_STRV fields = {0};
        strv_split(&fields, lines.items[i], strlen(lines.items[i]), ' ');
        if (fields.len <= POINT_FIELD)
            continue;
        unescape(fields.items[POINT_FIELD]);
        const char *rest = path_below(fields.items[POINT_FIELD], folder);
        if (rest && *rest)
            strv_add_unique(points, fields.items[POINT_FIELD]);
    }
    strv_sort(points);
    return 0;
}
