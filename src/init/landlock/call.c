#include "init/landlock/call.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>

void call_answer(const struct call *call, long result)
{
    struct seccomp_notif_resp response = {.id = call->notice.id};
    if (result == CALL_GOES_ON)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = (int)result;
    else
        response.val = result;
    if (result != CALL_ANSWERED)
        ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static long add_fd(const struct call *call, int fd, bool close_on_exec, uint32_t flags)
{
    struct seccomp_notif_addfd added = {
        .id = call->notice.id,
        .flags = flags,
        .srcfd = (uint32_t)fd,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    return call_result(ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &added));
}

long call_answer_fd(const struct call *call, int fd, bool close_on_exec)
{
    long result = add_fd(call, fd, close_on_exec, SECCOMP_ADDFD_FLAG_SEND);
    return result < 0 ? result : CALL_ANSWERED;
}

long call_give_fd(const struct call *call, int fd, bool close_on_exec)
{
    return add_fd(call, fd, close_on_exec, 0);
}

void call_close(struct call *call)
{
    fd_close(&call->process);
    fd_close(&call->memory);
}

int call_open_own(struct call *call, int flags, const char *format, ...)
{
    if (call->process < 0) {
        AUTO_FREE char *folder = xasprintf("/proc/%u", call->notice.pid);
        AUTO_FD process = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        /* If the call still waits, the id was not yet another process's. */
        if (process < 0 ||
            ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->notice.id) < 0)
            return -1;
        call->process = fd_take(&process);
    }
    va_list args;
    va_start(args, format);
    AUTO_FREE char *path = xvasprintf(format, args);
    va_end(args);
    return openat(call->process, path, flags | O_CLOEXEC);
}

static int open_memory(struct call *call)
{
    if (call->memory < 0)
        call->memory = call_open_own(call, O_RDWR, "mem");
    return call->memory;
}

static int whole_or_fault(ssize_t done, size_t len)
{
    errno = EFAULT;
    return done == (ssize_t)len ? 0 : -1;
}

int call_read(struct call *call, uint64_t address, void *out, size_t len)
{
    return open_memory(call) < 0
               ? -1
               : whole_or_fault(pread(call->memory, out, len, (off_t)address), len);
}

int call_write(struct call *call, uint64_t address, const void *bytes, size_t len)
{
    return open_memory(call) < 0
               ? -1
               : whole_or_fault(pwrite(call->memory, bytes, len, (off_t)address), len);
}

/* A read ends early where the memory does. */
char *call_read_text(struct call *call, uint64_t address)
{
    if (open_memory(call) < 0)
        return NULL;
    AUTO_FREE char *text = xmalloc(PATH_MAX);
    ssize_t len = pread(call->memory, text, PATH_MAX, (off_t)address);
    errno = len == PATH_MAX ? ENAMETOOLONG : EFAULT;
    return len > 0 && memchr(text, '\0', (size_t)len) ? TAKE(text) : NULL;
}

long call_status(struct call *call, const char *key, int base)
{
    enum { STATUS_MAX = 1 << 20 };
    AUTO_FD file = call_open_own(call, O_RDONLY, "status");
    AUTO_BUF text = {0};
    AUTO_FREE char *start = xasprintf("\n%s:", key);
    const char *line =
        file < 0 || fd_read_all(file, &text, STATUS_MAX) < 0 ? NULL : strstr(buf_str(&text), start);
    errno = ESRCH;
    return line ? strtol(line + strlen(start), NULL, base) : -1;
}

int call_resolve(struct call *call, int dir, const char *path, bool follow)
{
    static const char *const own[][2] = {
        {"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}};
    int flags = O_PATH | (follow ? 0 : O_NOFOLLOW);
    /* The C library changes a mode through such a path, which here would mean init. */
    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        if (text_after(path, own[i][0]))
            return call_open_own(call, flags, "./%s%s", own[i][1], text_after(path, own[i][0]));
    if (*path == '/')
        return open(path, flags | O_CLOEXEC);
    AUTO_FD start = dir == AT_FDCWD ? call_open_own(call, O_PATH, "cwd")
                                    : call_open_own(call, O_PATH, "fd/%d", dir);
    if (start < 0 && errno == ENOENT)
        errno = EBADF;
    return start < 0 || !*path ? fd_take(&start) : openat(start, path, flags | O_CLOEXEC);
}

/* Where the file really lies decides, however it was reached. Landlock lets no command move or link
 * a file of the host's into the jail's folders. */
int call_resolve_own(struct call *call, int dir, const char *path, bool follow)
{
    AUTO_FD fd = call_resolve(call, dir, path, follow);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    AUTO_FREE char *real = fd < 0 ? NULL : fs_read_link(AT_FDCWD, link);
    if (!real)
        return -1;
    struct stat st;
    bool is_own = text_after(real, "/memfd:") && fstat(fd, &st) == 0 && !st.st_nlink;
    const struct strv *writable = &call->broker->setup->landlock.writable;
    FOR_EACH(folder, writable->items, writable->len)
        is_own = is_own || path_below(real, *folder);
    errno = EPERM;
    return is_own ? fd_take(&fd) : -1;
}
