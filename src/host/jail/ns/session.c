#include "host/jail/ns/session.h"

#include "common/base/clock.h"
#include "common/base/remark.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

enum { MAX_ERRNO = 4095, MAX_WAIT_STATUS = 0xffff, MAX_REFUSALS = 200 };

int session_fail(struct jail *jail, int code, struct error *err)
{
    jail->failed = true;
    launch_kill(&jail->init);
    if (code == EPIPE) {
        error_code(err, code, "the jail ended unexpectedly");
        return error_hint(err, "its init was killed; what was written is kept in the box");
    }
    if (code == ETIMEDOUT)
        return error_code(err, code, "the jail does not answer, and was killed");
    return error_code(err, code, "cannot talk to the jail: %s", strerror(code));
}

int session_send(struct jail *jail, enum channel_type type, const struct buf *body, const int *fds,
                 size_t fd_count, struct error *err)
{
    if (jail->failed)
        return error_code(err, EPIPE, "the jail has ended");
    int64_t deadline = clock_deadline(SESSION_TIMEOUT_MS);
    if (channel_send(jail->init.channel, type, body, fds, fd_count, deadline) == 0)
        return 0;
    int code = errno;
    /* An init that has ended the jail has said why. */
    if (code == EPIPE && session_take_status(jail, err) < 0)
        return -1;
    return session_fail(jail, code, err);
}

int session_send_numbers(struct jail *jail, enum channel_type type, const uint64_t *numbers,
                         size_t count, struct error *err)
{
    AUTO_BUF body = {0};
    for (size_t i = 0; i < count; i++)
        channel_put_number(&body, numbers[i]);
    return session_send(jail, type, &body, NULL, 0, err);
}

static void remark_on_refusal(struct jail *jail, struct channel_message *message)
{
    struct seccomp_data call;
    channel_get_struct(message, &call, sizeof(call));
    if (message->broken || jail->refusals.len >= MAX_REFUSALS)
        return;
    AUTO_FREE char *text = filter_describe(&jail->filter, &call);
    if (!table_has(&jail->refusals, text))
        remark("%s", text);
    table_put(&jail->refusals, text, NULL);
}

static int take_failure(struct jail *jail, struct channel_message *message, struct error *err)
{
    enum diagnose_step step = channel_get_number(message, DIAGNOSE_FILTER);
    int code = (int)channel_get_number(message, MAX_ERRNO);
    AUTO_FREE char *text = channel_get_string(message);
    AUTO_FREE char *hint = channel_get_string(message);
    if (!channel_is_whole(message) || !text)
        return session_fail(jail, EBADMSG, err);
    error_code(err, code, "%s", text);
    if (hint)
        return error_hint(err, "%s", hint);
    return step == DIAGNOSE_OTHER || !err ? -1 : diagnose_failure(step, jail->store, err);
}

static int take_status(struct jail *jail, struct channel_message *message, struct error *err)
{
    struct session_status *status = &jail->status;
    if (message->type == CHANNEL_FAILED) {
        session_fail(jail, EPIPE, NULL);
        return take_failure(jail, message, err);
    }
    if (message->type == CHANNEL_EXITED && status->running) {
        status->running = false;
        status->status = (int)channel_get_number(message, MAX_WAIT_STATUS);
        status->others = channel_get_number(message, 1);
        channel_get_struct(message, &status->usage, sizeof(status->usage));
    } else if (message->type == CHANNEL_STOPPED) {
        status->stopped = true;
    } else if (message->type == CHANNEL_SOUGHT) {
        jail->sought_network = true;
    } else if (message->type == CHANNEL_REFUSED) {
        remark_on_refusal(jail, message);
    } else {
        message->broken = true;
    }
    return channel_is_whole(message) ? 0 : session_fail(jail, EBADMSG, err);
}

static int receive(struct jail *jail, int64_t deadline, struct channel_message *message,
                   struct error *err)
{
    if (channel_receive(jail->init.channel, CHANNEL_MAX_TO_HOST, deadline, message) < 0)
        return session_fail(jail, errno, err);
    return 0;
}

int session_take_status(struct jail *jail, struct error *err)
{
    AUTO_MESSAGE message = {0};
    if (receive(jail, clock_deadline(SESSION_TIMEOUT_MS), &message, err) < 0)
        return -1;
    return take_status(jail, &message, err);
}

int session_await(struct jail *jail, int *fd, struct error *err)
{
    int64_t deadline = clock_deadline(SESSION_TIMEOUT_MS);
    AUTO_MESSAGE message = {0};
    for (;;) {
        if (receive(jail, deadline, &message, err) < 0)
            return -1;
        if (message.type == CHANNEL_FAILED)
            return take_failure(jail, &message, err);
        if (message.type == CHANNEL_DONE)
            break;
        if (take_status(jail, &message, err) < 0)
            return -1;
        if (clock_left(deadline) == 0)
            return session_fail(jail, ETIMEDOUT, err);
    }
    int number = (int)channel_get_number(&message, INT_MAX);
    if (!channel_is_whole(&message) || message.fd_count != (fd ? 1 : 0))
        return session_fail(jail, EBADMSG, err);
    if (fd)
        *fd = channel_take_fd(&message, 0);
    return number;
}

int session_open(struct jail *jail, enum channel_handle handle, struct error *err)
{
    int fd = -1;
    if (session_send_numbers(jail, CHANNEL_OPEN, (uint64_t[]){handle}, 1, err) < 0 ||
        session_await(jail, &fd, err) < 0)
        return -1;
    return fd;
}
