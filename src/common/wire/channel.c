#include "common/wire/channel.h"

#include "common/base/clock.h"
#include "common/base/fd.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct header {
    uint32_t type;
    uint32_t len;
};

union control {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(int) * CHANNEL_MAX_FDS)];
};

static int fail(int code)
{
    errno = code;
    return -1;
}

/* After a call that failed: 0 once it is worth trying again. */
static int await(int channel, short events, int64_t deadline)
{
    if (errno != EAGAIN && errno != EINTR)
        return fail(errno == ECONNRESET ? EPIPE : errno);
    int ready = poll(&(struct pollfd){.fd = channel, .events = events}, 1, clock_left(deadline));
    return ready ? 0 : fail(ETIMEDOUT);
}

int channel_send(int channel, enum channel_type type, const struct buf *body, const int *fds,
                 size_t fd_count, int64_t deadline)
{
    size_t len = body ? body->len : 0;
    if (len > CHANNEL_MAX_TO_INIT || fd_count > CHANNEL_MAX_FDS)
        return fail(E2BIG);
    struct header header = {.type = type, .len = (uint32_t)len};
    struct iovec parts[] = {{&header, sizeof(header)}, {len ? body->data : NULL, len}};
    union control control = {0};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = ARRAY_LEN(parts)};
    if (fd_count) {
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
        control.aligned.cmsg_len = CMSG_LEN(sizeof(int) * fd_count);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, sizeof(int) * fd_count);
    }
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t sent = sendmsg(channel, &packet, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0) {
            if (await(channel, POLLOUT, deadline) < 0)
                return -1;
            continue;
        }
        packet.msg_control = NULL;
        packet.msg_controllen = 0;
        for (size_t i = 0; i < ARRAY_LEN(parts) && sent; i++) {
            size_t step = (size_t)sent < parts[i].iov_len ? (size_t)sent : parts[i].iov_len;
            parts[i] = (struct iovec){(char *)parts[i].iov_base + step, parts[i].iov_len - step};
            sent -= (ssize_t)step;
        }
    }
    return 0;
}

static void collect_fds(struct msghdr *packet, struct channel_message *message)
{
    message->broken |= (packet->msg_flags & MSG_CTRUNC) != 0;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(packet); part; part = CMSG_NXTHDR(packet, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; i < (part->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + i * sizeof(int), sizeof(int));
            if (message->fd_count < CHANNEL_MAX_FDS) {
                message->fds[message->fd_count++] = fd;
            } else {
                close(fd);
                message->broken = true;
            }
        }
    }
}

static int receive_exactly(int channel, void *bytes, size_t len, int64_t deadline,
                           struct channel_message *message)
{
    for (size_t at = 0; at < len;) {
        union control control;
        struct msghdr packet = {
            .msg_iov = &(struct iovec){(char *)bytes + at, len - at},
            .msg_iovlen = 1,
            .msg_control = &control,
            .msg_controllen = sizeof(control),
        };
        ssize_t got = recvmsg(channel, &packet, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
        if (got == 0)
            return fail(EPIPE);
        if (got < 0 && await(channel, POLLIN, deadline) < 0)
            return -1;
        if (got > 0) {
            collect_fds(&packet, message);
            at += (size_t)got;
        }
    }
    return 0;
}

int channel_receive(int channel, size_t max, int64_t deadline, struct channel_message *out)
{
    channel_message_free(out);
    struct header header;
    if (receive_exactly(channel, &header, sizeof(header), deadline, out) < 0)
        return -1;
    if (header.type >= CHANNEL_TYPE_COUNT || header.len > max)
        return fail(EBADMSG);
    out->type = header.type;
    char *room = buf_reserve(&out->body, header.len);
    if (receive_exactly(channel, room, header.len, deadline, out) < 0)
        return -1;
    buf_advance(&out->body, header.len);
    return out->broken ? fail(EBADMSG) : 0;
}

void channel_message_free(struct channel_message *message)
{
    for (size_t i = 0; i < message->fd_count; i++)
        fd_close(&message->fds[i]);
    buf_free(&message->body);
    *message = (struct channel_message){0};
}

void channel_put_number(struct buf *body, uint64_t number)
{
    buf_add(body, &number, sizeof(number));
}

void channel_put_bytes(struct buf *body, const void *bytes, size_t len)
{
    channel_put_number(body, len);
    if (len)
        buf_add(body, bytes, len);
}

void channel_put_string(struct buf *body, const char *text)
{
    channel_put_bytes(body, text, text ? strlen(text) : 0);
}

void channel_put_list(struct buf *body, const struct strv *list)
{
    channel_put_number(body, list->len);
    for (size_t i = 0; i < list->len; i++)
        channel_put_string(body, list->items[i]);
}

static const char *advance(struct channel_message *message, size_t len)
{
    message->broken |= len > message->body.len - message->at;
    if (message->broken)
        return NULL;
    message->at += len;
    return buf_str(&message->body) + message->at - len;
}

uint64_t channel_get_number(struct channel_message *message, uint64_t max)
{
    uint64_t number = 0;
    const char *bytes = advance(message, sizeof(number));
    if (bytes)
        memcpy(&number, bytes, sizeof(number));
    message->broken |= number > max;
    return message->broken ? 0 : number;
}

size_t channel_get_count(struct channel_message *message)
{
    return (size_t)channel_get_number(message, message->body.len - message->at);
}

void channel_get_bytes(struct channel_message *message, struct buf *out)
{
    size_t len = channel_get_count(message);
    const char *bytes = advance(message, len);
    if (bytes && len)
        buf_add(out, bytes, len);
}

void channel_get_struct(struct channel_message *message, void *out, size_t size)
{
    message->broken |= channel_get_count(message) != size;
    const char *bytes = advance(message, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

char *channel_get_string(struct channel_message *message)
{
    size_t len = channel_get_count(message);
    const char *bytes = advance(message, len);
    if (!bytes || !len)
        return NULL;
    message->broken |= memchr(bytes, '\0', len) != NULL;
    return xstrndup(bytes, len);
}

void channel_get_list(struct channel_message *message, struct strv *out)
{
    for (size_t left = channel_get_count(message); left && !message->broken; left--) {
        char *text = channel_get_string(message);
        strv_add_owned(out, text ? text : xstrdup(""));
    }
}

int channel_take_fd(struct channel_message *message, size_t index)
{
    int fd = index < message->fd_count ? fd_take(&message->fds[index]) : -1;
    message->broken |= fd < 0;
    return fd;
}

bool channel_is_whole(const struct channel_message *message)
{
    return !message->broken && message->at == message->body.len;
}
