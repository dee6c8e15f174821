/* The channel between a jail and the host. */
#include "common/wire/channel.h"
#include "common/base/fd.h"
#include "common/wire/setup.h"
#include "fuzz.h"

#include <sys/resource.h>
#include <sys/socket.h>

static void read_body(struct channel_message *message)
{
    struct setup_command command = {0};
    struct rusage usage;
    switch (message->type) {
    case CHANNEL_SPAWN:
        setup_get_command(message, &command);
        setup_free_command(&command);
        break;
    case CHANNEL_MOUNT:
        setup_free_stacks(setup_get_stacks(message, 2), 2);
        break;
    case CHANNEL_EXITED:
        assert(channel_get_number(message, 0xffff) <= 0xffff);
        channel_get_number(message, 1);
        channel_get_struct(message, &usage, sizeof(usage));
        break;
    default:
        channel_get_number(message, 100);
        channel_get_number(message, 4095);
        free(channel_get_string(message));
        free(channel_get_string(message));
    }
    assert(message->at <= message->body.len);
}

static void fuzz(const char *bytes, size_t len)
{
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    AUTO_FD reader = ends[0];
    send(ends[1], bytes, len, MSG_DONTWAIT);
    fd_close(&ends[1]);
    AUTO_MESSAGE message = {0};
    while (channel_receive(reader, CHANNEL_MAX_TO_HOST, 0, &message) == 0)
        read_body(&message);
}
