/* The cordons that use the jail. Each has a channel of its own and one command at a time. The jail
 * ends when the last one goes. */
#pragma once

#include "common/wire/channel.h"

#include <sys/types.h>

struct client {
    int channel;
    int process;     /* readable once it has ended, in case a fork holds its channel; or -1 */
    bool is_founder; /* it started the jail, and alone may change the mounts */
    bool has_left;

    pid_t pid;          /* of its command; 0 if there is none */
    int64_t deadline;   /* holds even while the client is suspended */
    int mark;           /* of its last command: see procs.h; or -1 */
    int *earlier_marks; /* of its commands before that, while they have processes */
    size_t earlier_count;
    uint64_t *serials; /* without namespaces, these stand for both: see wire/mark.h */
    size_t serial_count;
    bool is_alone; /* every process in the jail descends from that command */
    bool paused;

    int pty;      /* a master, or -1 */
    int terminal; /* its other end, held so that it never hangs up */
};

#define CLIENT_ON(fd)                                                                              \
    ((struct client){.channel = (fd), .process = -1, .mark = -1, .pty = -1, .terminal = -1})

/* A client that takes no message for long is given up. One that has gone is noticed by the loop. */
void client_tell(struct client *client, enum channel_type type, const struct buf *body, int fd);
/* For what a command can cause as often as it likes. */
void client_tell_if_room(struct client *client, enum channel_type type, const struct buf *body);
/* Returns a copy of the master, or -1 with errno set. */
int client_open_pty(struct client *client, const char *ptmx);
void client_close(struct client *client);
