/* /dev/shm and /dev/pts hold what other programs of the user's have made, so Landlock allows
 * neither. Init stands in: shared memory goes to a folder of the jail's, and a pty is opened for
 * whoever holds its master. glibc's tmpfile(), which ignores TMPDIR, gets its file there too.
 *
 * This is a convenience and no guard. A call that names anything else goes on, and Landlock judges
 * it by the path that the kernel then reads. */
#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "init/landlock/call.h"

#include <fcntl.h>

#define SHARED "/dev/shm/"
#define TERMINALS "/dev/pts/"

/* The first of a call's paths, in either of its forms. */
static int first_path(const struct call *call)
{
    int number = call->notice.data.nr;
    return number == SYS_openat || number == SYS_linkat || number == SYS_unlinkat;
}

static const char *shared_name(const char *path)
{
    const char *name = path ? text_after(path, SHARED) : NULL;
    return name && path_is_plain(name) && !strchr(name, '/') ? name : NULL;
}

/* No command can replace it. */
static int open_shared_folder(const struct call *call)
{
    AUTO_FREE char *path = xasprintf("%s" SHARED, call->broker->setup->plan.root);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int open_shared(struct call *call, const char *name, int flags, mode_t mode)
{
    AUTO_FD folder = open_shared_folder(call);
    flags &= O_RDWR | O_CREAT | O_EXCL | O_TRUNC;
    return fs_open_beneath(folder, name, flags, mode & ~(mode_t)call_status(call, "Umask", 8));
}

/* -1 unless the caller's descriptor is the master of a pty. */
static int64_t terminal_of(struct call *call, const char *fd)
{
    AUTO_FD infos = call_open_own(call, O_PATH, "fdinfo");
    AUTO_FREE char *info = kernel_read(infos, fd);
    return kernel_field(info, "tty-index");
}

/* While the slave is open, its number cannot pass to another pty. So if the caller still holds the
 * master of that number afterwards, this is its slave. */
static int open_slave(struct call *call, const char *master, int flags)
{
    int64_t number = terminal_of(call, master);
    AUTO_FREE char *path = xasprintf(TERMINALS "%d", (int)number);
    AUTO_FD slave = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC | (flags & O_NONBLOCK));
    if (slave >= 0 && terminal_of(call, master) == number)
        return fd_take(&slave);
    errno = EIO;
    return -1;
}

static long answer_with(const struct call *call, int opened, int flags)
{
    AUTO_FD fd = opened;
    return fd < 0 ? -errno : call_answer_fd(call, fd, flags & O_CLOEXEC);
}

long call_open_peer(struct call *call)
{
    AUTO_FREE char *master = xasprintf("%d", call_int(call, 0));
    return answer_with(call, open_slave(call, master, call_int(call, 2)), call_int(call, 2));
}

long call_open_device(struct call *call)
{
    int first = first_path(call), flags = call_int(call, first + 1);
    AUTO_FREE char *path = call_read_text(call, call_arg(call, first));
    if (shared_name(path))
        return answer_with(
            call, open_shared(call, shared_name(path), flags, (mode_t)call_arg(call, first + 2)),
            flags);
    if (path && streq(path, "/tmp") && (flags & O_TMPFILE) == O_TMPFILE)
        return answer_with(call,
                           open(call->broker->setup->landlock.tmp,
                                O_TMPFILE | O_RDWR | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600),
                           flags);
    const char *number = path ? text_after(path, TERMINALS) : NULL;
    AUTO_FD folder = number ? call_open_own(call, O_PATH, "fd") : -1;
    AUTO_STRV fds = {0};
    if (folder >= 0 && *number >= '0' && *number <= '9')
        fs_list(folder, "", &fds, NULL);
    FOR_EACH(fd, fds.items, fds.len)
        if (terminal_of(call, *fd) == strtol(number, NULL, 10))
            return answer_with(call, open_slave(call, *fd, flags), flags);
    return CALL_GOES_ON;
}

long call_link_shared(struct call *call)
{
    int first = first_path(call);
    AUTO_FREE char *from = call_read_text(call, call_arg(call, first));
    AUTO_FREE char *to =
        shared_name(from) ? call_read_text(call, call_arg(call, 2 * first + 1)) : NULL;
    if (!shared_name(to))
        return CALL_GOES_ON;
    AUTO_FD folder = open_shared_folder(call);
    return call_result(linkat(folder, shared_name(from), folder, shared_name(to), 0));
}

long call_unlink_shared(struct call *call)
{
    AUTO_FREE char *path = call_read_text(call, call_arg(call, first_path(call)));
    if (!shared_name(path))
        return CALL_GOES_ON;
    AUTO_FD folder = open_shared_folder(call);
    return call_result(unlinkat(folder, shared_name(path), 0));
}
