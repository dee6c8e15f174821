#include "common/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/fs.h>, which clashes with the C library's headers. */
#define IOCTL_CLONE_FILE _IOW(0x94, 9, int)

enum { BLOCK = 64 * 1024 };

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

int fd_write_all(int fd, const void *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        ssize_t written = write(fd, (const char *)bytes + at, len - at);
        if (written >= 0)
            at += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}

ssize_t fd_read_some(int fd, struct buf *out, size_t max)
{
    char *room = buf_reserve(out, max);
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, max));
    buf_advance(out, got > 0 ? (size_t)got : 0);
    return got;
}

int fd_read_all(int fd, struct buf *out, size_t max)
{
    for (size_t total = 0;;) {
        ssize_t got = fd_read_some(fd, out, total < 4096 ? 4096 : total);
        if (got <= 0)
            return (int)got;
        total += (size_t)got;
        if (total > max) {
            errno = EFBIG;
            return -1;
        }
    }
}

static int copy_range(int from, int to, off_t at, off_t end, char *block)
{
    while (at < end) {
        size_t want = end - at < BLOCK ? (size_t)(end - at) : BLOCK;
        ssize_t got = TEMP_FAILURE_RETRY(pread(from, block, want, at));
        if (got <= 0)
            return (int)got;
        ssize_t written = TEMP_FAILURE_RETRY(pwrite(to, block, (size_t)got, at));
        if (written < 0)
            return -1;
        at += written;
    }
    return 0;
}

int fd_copy(int from, int to)
{
    struct stat st;
    if (fstat(from, &st) < 0)
        return -1;
    AUTO_FREE char *block = xmalloc(BLOCK);
    if (st.st_size <= BLOCK)
        return copy_range(from, to, 0, st.st_size, block);
    if (ioctl(to, IOCTL_CLONE_FILE, from) == 0)
        return 0;
    /* Holes stay holes, or a sparse file would fill the disk. */
    for (off_t at = 0; at < st.st_size;) {
        off_t start = lseek(from, at, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        off_t end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
        if (end <= start) {
            start = at;
            end = st.st_size;
        }
        if (copy_range(from, to, start, end, block) < 0)
            return -1;
        at = end;
    }
    return ftruncate(to, st.st_size);
}

int fd_same_content(int a, int b)
{
    AUTO_FREE char *blocks = xmalloc((size_t)BLOCK * 2);
    for (off_t at = 0;;) {
        ssize_t got_a = TEMP_FAILURE_RETRY(pread(a, blocks, BLOCK, at));
        ssize_t got_b = TEMP_FAILURE_RETRY(pread(b, blocks + BLOCK, BLOCK, at));
        if (got_a < 0 || got_b < 0)
            return -1;
        if (got_a != got_b || memcmp(blocks, blocks + BLOCK, (size_t)got_a) != 0)
            return 0;
        if (!got_a)
            return 1;
        at += got_a;
    }
}

int fd_set_nonblocking(int fd, bool nonblocking)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0)
        return -1;
    return fcntl(fd, F_SETFL, nonblocking ? flags | O_NONBLOCK : flags & ~O_NONBLOCK);
}

static void close_between(int first, int last)
{
    if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
        return;
    /* An outer container's filter may not know close_range. */
    long limit = sysconf(_SC_OPEN_MAX);
    for (long fd = first; fd <= last && fd < limit; fd++)
        close((int)fd);
}

void fd_close_from(int first, const int *keep, size_t count)
{
    for (;;) {
        int next = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= first && keep[i] < next)
                next = keep[i];
        close_between(first, next - 1);
        if (next == INT_MAX)
            return;
        first = next + 1;
    }
}

int fd_fill_standard(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return -1;
    return 0;
}
