/* The channel between cordon and a jail's init or a helper: typed messages of bounded size on a
 * stream socket, each with a few descriptors. Both ends are the same build, so numbers are in the
 * machine's order.
 */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"

#include <stdint.h>

/* A body is a row of numbers, byte strings and lists of strings. */
enum channel_type {
    /* To init. Each of these is answered by DONE or FAILED. */
    CHANNEL_SETUP,   /* see setup.h; builds the jail */
    CHANNEL_MOUNT,   /* stacks, or for a jail without namespaces its grants */
    CHANNEL_UNMOUNT, /* nothing */
    CHANNEL_COUNT,   /* nothing; DONE has the number of processes */
    CHANNEL_END,     /* nothing; DONE has the number that it ended */
    CHANNEL_OPEN,    /* an enum channel_handle; DONE has its descriptor */
    CHANNEL_LEAVE,   /* nothing; DONE has how many other clients stay, and with 0 none can join */
    CHANNEL_OTHERS,  /* 1 to count those too that have left; DONE has the number of other clients */
    CHANNEL_VOLUME,  /* a mount's target, and 1 to drop its cached names first; DONE has its tree */
    CHANNEL_SHOW,    /* a list of targets in the jail, and one of the host's paths to show there */
    /* To init, unanswered. */
    /* Descriptors: the socket for joining, its folder, and a greeting. After an UNMOUNT nobody can
     * join until this comes again, without them. */
    CHANNEL_LISTEN,
    CHANNEL_TERMINATE, /* nothing; sends SIGTERM to every process */
    CHANNEL_SPAWN,     /* see setup.h */
    CHANNEL_SIGNAL,    /* a signal for the command, and whether its whole job gets it */
    CHANNEL_KILL,      /* nothing; kills the command and its descendants */
    CHANNEL_PAUSE,     /* 1 stops the client's processes, 0 lets them go on */
    CHANNEL_DRAIN,     /* a descriptor: a pipe to read until it ends */
    /* To init on the socket for covers, unanswered. That socket also takes VOLUME. */
    CHANNEL_COVER, /* see cover.h */
    /* To the process that watches the host, which also takes MOUNT. It answers through a pipe. */
    CHANNEL_CATCH_UP,
    CHANNEL_PULL,
    /* From init. */
    CHANNEL_DONE,    /* a number */
    CHANNEL_FAILED,  /* enum diagnose_step, errno, message, hint; unasked, the jail has ended */
    CHANNEL_EXITED,  /* the command's wait status, whether processes are left, struct rusage */
    CHANNEL_STOPPED, /* nothing */
    CHANNEL_REFUSED, /* struct seccomp_data */
    CHANNEL_SOUGHT,  /* nothing; a command has tried to reach something outside */
    /* To and from helpers. */
    CHANNEL_JSON,   /* see json.h */
    CHANNEL_SOCKET, /* an address family and a type; DONE has an errno, or 0 and the socket */
    CHANNEL_TYPE_COUNT,
};

enum channel_handle {
    CHANNEL_PROC,
    CHANNEL_USER_NS,
    CHANNEL_NET_NS,
    CHANNEL_SEGMENTS,
    CHANNEL_COVERS,
    CHANNEL_GREETING,
    CHANNEL_PTY
};

/* In that folder. Init removes both once nobody can join. */
#define CHANNEL_SOCKET_NAME "socket"
#define CHANNEL_WATCH_NAME "watch"

enum {
    CHANNEL_INIT_FD = 3, /* where init finds its end */
    CHANNEL_MAX_FDS = 4,
    CHANNEL_MAX_TO_INIT = 64 << 20,
    CHANNEL_MAX_TO_HOST = 64 << 10,
};

struct channel_message {
    enum channel_type type;
    struct buf body;
    size_t at;   /* how far the body has been read */
    bool broken; /* something was read that the body does not hold */
    int fds[CHANNEL_MAX_FDS];
    size_t fd_count;
};

#define AUTO_MESSAGE CLEANUP(channel_message_free) struct channel_message

/* Both return -1 and set errno: ETIMEDOUT past the deadline (see clock.h), EPIPE if the other end
 * is gone, EBADMSG for what is no message. `body` may be NULL. */
int channel_send(int channel, enum channel_type type, const struct buf *body, const int *fds,
                 size_t fd_count, int64_t deadline);
int channel_receive(int channel, size_t max, int64_t deadline, struct channel_message *out);
/* Closes the descriptors that were not taken. */
void channel_message_free(struct channel_message *message);

void channel_put_number(struct buf *body, uint64_t number);
void channel_put_bytes(struct buf *body, const void *bytes, size_t len);
/* NULL travels as "". */
void channel_put_string(struct buf *body, const char *text);
void channel_put_list(struct buf *body, const struct strv *list);

/* A read that fails, or finds a number above `max`, yields something empty and marks the message,
 * so that one channel_is_whole() after the last read is check enough. */
uint64_t channel_get_number(struct channel_message *message, uint64_t max);
/* A count of things that follow in the body, and so cannot outnumber its bytes. */
size_t channel_get_count(struct channel_message *message);
void channel_get_bytes(struct channel_message *message, struct buf *out);
void channel_get_struct(struct channel_message *message, void *out, size_t size);
/* NULL for "". The caller frees it. */
char *channel_get_string(struct channel_message *message);
void channel_get_list(struct channel_message *message, struct strv *out);
/* The caller closes it. */
int channel_take_fd(struct channel_message *message, size_t index);
/* Whether the body held exactly what was read. */
bool channel_is_whole(const struct channel_message *message);
