#include "proxy/stream.h"

#include "common/base/clock.h"
#include "common/base/fd.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_SIZE = 16 * 1024 };

int net_wait(int fd, short events, int64_t deadline)
{
    struct pollfd wait = {.fd = fd, .events = events};
    int left = clock_left(deadline);
    int ready = left == 0 ? 0 : (int)TEMP_FAILURE_RETRY(poll(&wait, 1, left));
    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0 ? 0 : -1;
}

ssize_t net_stream_fill(struct net_stream *stream, int64_t deadline)
{
    while (stream->fd >= 0) {
        if (net_wait(stream->fd, POLLIN, deadline) < 0)
            return -1;
        ssize_t got = fd_read_some(stream->fd, &stream->pending, READ_SIZE);
        if (got >= 0 || errno != EAGAIN)
            return got;
    }
    return 0;
}

void net_stream_close(struct net_stream *stream)
{
    fd_close(&stream->fd);
    buf_free(&stream->pending);
}

int net_send(int fd, const void *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        ssize_t sent = send(fd, (const char *)bytes + at, len - at, MSG_NOSIGNAL);
        if (sent >= 0)
            at += (size_t)sent;
        else if (errno != EAGAIN || net_wait(fd, POLLOUT, clock_deadline(NET_STALL_MS)) < 0)
            return -1;
    }
    return 0;
}

int net_send_chunk(int fd, const void *bytes, size_t len)
{
    AUTO_BUF chunk = {0};
    buf_printf(&chunk, "%zx\r\n", len);
    if (len)
        buf_add(&chunk, bytes, len);
    buf_add_str(&chunk, "\r\n");
    return net_send(fd, chunk.data, chunk.len);
}
