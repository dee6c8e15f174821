/* Landlock lets a command change the mode, owner, times and attributes of any file that its user
 * owns. So init makes such changes itself, and only to the jail's own files. */
#include "common/base/fd.h"
#include "init/landlock/call.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* `file` is a path in /proc that leads to the file itself, even to a link. The call's further
 * arguments begin at `first`. */
typedef int change(struct call *call, const char *file, int first);

static int set_mode(struct call *call, const char *file, int first)
{
    return chmod(file, (mode_t)call_arg(call, first));
}

static int set_owner(struct call *call, const char *file, int first)
{
    return chown(file, (uid_t)call_arg(call, first), (gid_t)call_arg(call, first + 1));
}

static int set_size(struct call *call, const char *file, int first)
{
    return truncate(file, (off_t)call_arg(call, first));
}

/* Each time is seconds and, unless `unit_ns` is 0, a count of that unit. */
static int set_times_in(struct call *call, const char *file, uint64_t address, long unit_ns)
{
    long given[4];
    size_t step = unit_ns ? 2 : 1;
    if (!address)
        return utimensat(AT_FDCWD, file, NULL, 0);
    if (call_read(call, address, given, 2 * step * sizeof(long)) < 0)
        return -1;
    struct timespec times[2];
    for (size_t i = 0; i < ARRAY_LEN(times); i++) {
        times[i] = (struct timespec){given[i * step]};
        if (unit_ns && __builtin_mul_overflow(given[i * step + 1], unit_ns, &times[i].tv_nsec))
            times[i].tv_nsec = -1;
    }
    return utimensat(AT_FDCWD, file, times, 0);
}

static int set_times(struct call *call, const char *file, int first)
{
    return set_times_in(call, file, call_arg(call, first), 1);
}

#ifdef SYS_utime
static int set_microseconds(struct call *call, const char *file, int first)
{
    return set_times_in(call, file, call_arg(call, first), 1000);
}

static int set_seconds(struct call *call, const char *file, int first)
{
    return set_times_in(call, file, call_arg(call, first), 0);
}
#endif

static int set_attribute(struct call *call, const char *file, int first)
{
    uint64_t size = call_arg(call, first + 2);
    errno = E2BIG;
    if (size > XATTR_SIZE_MAX)
        return -1;
    AUTO_FREE char *value = xmalloc(size);
    AUTO_FREE char *name = call_read_text(call, call_arg(call, first));
    if (!name || call_read(call, call_arg(call, first + 1), value, size) < 0)
        return -1;
    return setxattr(file, name, value, size, call_int(call, first + 3));
}

static int remove_attribute(struct call *call, const char *file, int first)
{
    AUTO_FREE char *name = call_read_text(call, call_arg(call, first));
    return name ? removexattr(file, name) : -1;
}

/* How a call names its file, in its first arguments. */
enum naming { BY_PATH, BY_LINK, BY_FD, BY_FD_AND_PATH };

static const struct form {
    int number;
    enum naming naming;
    change *make;
    int flags; /* the argument that has AT_ flags, or 0 */
} forms[] = {
#ifdef SYS_utime
    {SYS_chmod, BY_PATH, set_mode},
    {SYS_chown, BY_PATH, set_owner},
    {SYS_lchown, BY_LINK, set_owner},
    {SYS_utime, BY_PATH, set_seconds},
    {SYS_utimes, BY_PATH, set_microseconds},
    {SYS_futimesat, BY_FD_AND_PATH, set_microseconds},
#endif
    {SYS_fchmod, BY_FD, set_mode},
    {SYS_fchmodat, BY_FD_AND_PATH, set_mode},
    {SYS_fchown, BY_FD, set_owner},
    {SYS_fchownat, BY_FD_AND_PATH, set_owner, 4},
    {SYS_utimensat, BY_FD_AND_PATH, set_times, 3},
    {SYS_truncate, BY_PATH, set_size},
    {SYS_setxattr, BY_PATH, set_attribute},
    {SYS_lsetxattr, BY_LINK, set_attribute},
    {SYS_fsetxattr, BY_FD, set_attribute},
    {SYS_removexattr, BY_PATH, remove_attribute},
    {SYS_lremovexattr, BY_LINK, remove_attribute},
    {SYS_fremovexattr, BY_FD, remove_attribute},
};

static int open_subject(struct call *call, const struct form *form)
{
    int dir = form->naming >= BY_FD ? call_int(call, 0) : AT_FDCWD;
    int flags = form->flags ? call_int(call, form->flags) : 0;
    uint64_t address = form->naming == BY_FD ? 0 : call_arg(call, form->naming == BY_FD_AND_PATH);
    /* The calls that set times take a NULL path to mean the descriptor. */
    errno = form->naming == BY_FD ? EBADF : EFAULT;
    if (!address)
        return dir < 0 ? -1 : call_resolve_own(call, dir, "", true);
    AUTO_FREE char *path = call_read_text(call, address);
    if (path && !*path && !(flags & AT_EMPTY_PATH)) {
        errno = ENOENT;
        return -1;
    }
    bool follow = form->naming != BY_LINK && !(flags & AT_SYMLINK_NOFOLLOW);
    return path ? call_resolve_own(call, dir, path, follow) : -1;
}

long call_change_metadata(struct call *call)
{
    FOR_EACH(form, forms, ARRAY_LEN(forms)) {
        if (form->number != call->notice.data.nr)
            continue;
        AUTO_FD subject = open_subject(call, form);
        if (subject < 0)
            return -errno;
        AUTO_FREE char *file = xasprintf("/proc/self/fd/%d", subject);
        return call_result(form->make(call, file, form->naming == BY_FD_AND_PATH ? 2 : 1));
    }
    return -ENOSYS;
}
