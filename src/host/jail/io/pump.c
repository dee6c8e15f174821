#include "host/jail/io/pump.h"

#include "common/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK = 64 << 10,
    /* Peeking goes a page at a time. A command that has read this much is reading it all. */
    PEEK_LIMIT = 256 << 10,
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t bytes_waiting(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 && count > 0 ? (size_t)count : 0;
}

int pump_reopen(int host, int access)
{
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", host);
    int fd = open(link, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 ? fd : fcntl(host, F_DUPFD_CLOEXEC, 3);
}

int pump_out_open(struct pump_out *pump, int host)
{
    pump->left = SIZE_MAX;
    if (host >= 0) {
        struct stat st;
        if (fstat(host, &st) < 0)
            return -1;
        bool writable = (fcntl(host, F_GETFL) & O_ACCMODE) != O_RDONLY;
        pump->to = S_ISFIFO(st.st_mode) && writable ? pump_reopen(host, O_WRONLY)
                                                    : fcntl(host, F_DUPFD_CLOEXEC, 3);
        if (pump->to < 0)
            return -1;
        pump->to_terminal = isatty(host);
        pump->chunk =
            S_ISREG(st.st_mode) || fcntl(pump->to, F_GETFL) & O_NONBLOCK ? BLOCK : PIPE_BUF;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    pump->from = ends[0];
    fcntl(pump->from, F_SETFL, O_NONBLOCK);
    return ends[1];
}

struct pollfd pump_out_poll(const struct pump_out *pump)
{
    if (pump->pending.len)
        return (struct pollfd){.fd = pump->to, .events = POLLOUT};
    return (struct pollfd){.fd = pump->left ? pump->from : -1, .events = POLLIN};
}

void pump_out_step(struct pump_out *pump)
{
    if (!pump->pending.len) {
        ssize_t got = fd_read_some(pump->from, &pump->pending, smaller(BLOCK, pump->left));
        if (got == 0)
            fd_close(&pump->from);
        if (pump->left != SIZE_MAX)
            pump->left = got > 0 ? pump->left - (size_t)got : 0;
        const struct jail_command *command = pump->command;
        if (got > 0 && command->output)
            command->output(command->context, pump->stream, pump->pending.data, pump->pending.len);
        if (pump->to < 0)
            buf_truncate(&pump->pending, 0);
        if (pump->to_terminal)
            escapes_filter(&pump->escapes, &pump->pending);
        if (!pump->pending.len || pump->chunk < BLOCK)
            return;
    }
    ssize_t written = write(pump->to, pump->pending.data, smaller(pump->pending.len, pump->chunk));
    if (written >= 0) {
        buf_consume(&pump->pending, (size_t)written);
    } else if (errno != EAGAIN && errno != EINTR) {
        pump->failure = errno == EPIPE || errno == ECONNRESET ? 0 : errno;
        /* The command's next write gets SIGPIPE, as it would have outside. */
        fd_close(&pump->from);
        buf_truncate(&pump->pending, 0);
    }
}

void pump_out_finish(struct pump_out *pump)
{
    pump->left = pump->from < 0 ? 0 : bytes_waiting(pump->from);
}

bool pump_out_is_done(const struct pump_out *pump)
{
    return !pump->pending.len && (pump->from < 0 || !pump->left);
}

void pump_out_close(struct pump_out *pump)
{
    fd_close(&pump->from);
    fd_close(&pump->to);
    buf_free(&pump->pending);
    escapes_free(&pump->escapes);
}

int pump_in_open(struct pump_in *pump, int host, const struct buf *content)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *pump = (struct pump_in){.from = host, .to = ends[1], .unread = ends[0]};
    fcntl(pump->to, F_SETFL, O_NONBLOCK);
    struct stat st;
    /* With room for one buffer only, the pipe polls as writable exactly when it is empty. */
    pump->peeking = host >= 0 && fstat(host, &st) == 0 && S_ISFIFO(st.st_mode) &&
                    fcntl(pump->to, F_SETPIPE_SZ, 1) >= 0;
    if (content && content->len)
        buf_add(&pump->pending, content->data, content->len);
    else if (host < 0)
        fd_close(&pump->to);
    return fcntl(pump->unread, F_DUPFD_CLOEXEC, 3);
}

struct pollfd pump_in_poll(const struct pump_in *pump)
{
    if (pump->to < 0 || pump->pending.len || pump->peeked)
        return (struct pollfd){.fd = pump->to, .events = POLLOUT};
    return (struct pollfd){.fd = pump->from, .events = POLLIN};
}

/* Takes from the host's pipe what the command has read of the copy. */
static void consume_peeked(struct pump_in *pump)
{
    size_t used = pump->peeked - smaller(pump->peeked, bytes_waiting(pump->unread));
    AUTO_BUF dropped = {0};
    if ((used = smaller(used, bytes_waiting(pump->from))))
        fd_read_some(pump->from, &dropped, used);
    pump->total += used;
    pump->peeked = 0;
}

static void peek(struct pump_in *pump)
{
    if (pump->peeked) {
        consume_peeked(pump);
        if (pump->total >= PEEK_LIMIT) {
            pump->peeking = false;
            fcntl(pump->to, F_SETPIPE_SZ, BLOCK);
        }
        return;
    }
    /* A command that enlarges the pipe or writes to it has spoilt the count. */
    ssize_t copied =
        bytes_waiting(pump->unread) ? -1 : tee(pump->from, pump->to, BLOCK, SPLICE_F_NONBLOCK);
    pump->peeking = copied >= 0 && fcntl(pump->to, F_GETPIPE_SZ) <= sysconf(_SC_PAGESIZE);
    pump->peeked = copied > 0 ? (size_t)copied : 0;
    if (!pump->peeking && pump->peeked) {
        fd_read_some(pump->from, &pump->pending, pump->peeked);
        buf_truncate(&pump->pending, 0);
        pump->peeked = 0;
    }
    if (copied == 0)
        fd_close(&pump->to);
}

void pump_in_step(struct pump_in *pump)
{
    if (pump->peeking) {
        peek(pump);
        return;
    }
    if (!pump->pending.len) {
        ssize_t got = fd_read_some(pump->from, &pump->pending, BLOCK);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            fd_close(&pump->to);
        if (got <= 0)
            return;
        pump->total += (size_t)got;
    }
    ssize_t written = write(pump->to, pump->pending.data + pump->at, pump->pending.len - pump->at);
    pump->at += written > 0 ? (size_t)written : 0;
    if (pump->at < pump->pending.len)
        return;
    buf_truncate(&pump->pending, 0);
    pump->at = 0;
    if (pump->from < 0)
        fd_close(&pump->to);
}

void pump_in_close(struct pump_in *pump)
{
    if (pump->peeked) {
        consume_peeked(pump);
    } else if (pump->from >= 0 && !pump->peeking) {
        size_t unused = pump->pending.len - pump->at + bytes_waiting(pump->unread);
        lseek(pump->from, -(off_t)smaller(unused, pump->total), SEEK_CUR);
    }
    fd_close(&pump->to);
    fd_close(&pump->unread);
    buf_free(&pump->pending);
}
