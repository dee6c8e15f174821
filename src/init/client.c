#include "init/client.h"

#include "common/base/clock.h"
#include "common/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

enum { SEND_TIMEOUT_MS = 2000 };

void client_tell(struct client *client, enum channel_type type, const struct buf *body, int fd)
{
    if (channel_send(client->channel, type, body, &fd, fd >= 0, clock_deadline(SEND_TIMEOUT_MS)) <
            0 &&
        errno == ETIMEDOUT)
        client->has_left = true;
}

void client_tell_if_room(struct client *client, enum channel_type type, const struct buf *body)
{
    if (poll(&(struct pollfd){.fd = client->channel, .events = POLLOUT}, 1, 0) > 0)
        client_tell(client, type, body, -1);
}

/* The founder's pty controls init's own session. A session has only one, so the command of any
 * other client leads a session itself. */
int client_open_pty(struct client *client, const char *ptmx)
{
    if (client->terminal >= 0 && client->is_founder)
        ioctl(client->terminal, TIOCNOTTY);
    fd_close(&client->terminal);
    fd_close(&client->pty);
    client->pty = open(ptmx, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (client->pty < 0 || ioctl(client->pty, TIOCSPTLCK, &(int){0}) < 0)
        return -1;
    client->terminal = ioctl(client->pty, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (client->terminal < 0 || (client->is_founder && ioctl(client->terminal, TIOCSCTTY, 0) < 0))
        return -1;
    return fcntl(client->pty, F_DUPFD_CLOEXEC, 0);
}

void client_close(struct client *client)
{
    fd_close(&client->channel);
    fd_close(&client->process);
    fd_close(&client->mark);
    FOR_EACH(mark, client->earlier_marks, client->earlier_count)
        fd_close(mark);
    free(client->earlier_marks);
    free(client->serials);
    fd_close(&client->pty);
    fd_close(&client->terminal);
}
