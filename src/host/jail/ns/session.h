/* The host's side of the channel: what jail.c and command.c share. Init is not trusted. Whatever
 * it sends is checked, no wait for it is endless, and if it misbehaves the jail is killed. */
#pragma once

#include "common/base/table.h"
#include "common/wire/setup.h"
#include "host/jail/limits/limits.h"
#include "host/jail/ns/jail.h"
#include "host/jail/ns/launch.h"
#include "host/jail/seccomp/filter.h"

/* What init has said about the command that is being waited for. */
struct session_status {
    bool running;
    bool stopped;
    bool others; /* processes, or a rename, may be under way in the jail */
    int status;  /* as from wait() */
    struct rusage usage;
};

struct jail {
    const struct jail_plan *plan;
    char *store;
    struct strv writable; /* without namespaces: the folders that commands write to */
    struct filter filter;
    struct limits *limits;
    struct launch init;
    bool failed;
    bool sought_network; /* as a broker has told */
    struct session_status status;
    int64_t elapsed_ms;    /* of the last command */
    struct table refusals; /* those that have been remarked on */
};

/* How long init may take over anything. It is only there to end a hang. */
enum { SESSION_TIMEOUT_MS = 120000 };

int session_send(struct jail *jail, enum channel_type type, const struct buf *body, const int *fds,
                 size_t fd_count, struct error *err);
/* Sends a message whose body is numbers. */
int session_send_numbers(struct jail *jail, enum channel_type type, const uint64_t *numbers,
                         size_t count, struct error *err);
/* Waits for the answer to a request and returns its number. `fd` is NULL unless one is due. */
int session_await(struct jail *jail, int *fd, struct error *err);
/* Takes one message that init sent unasked. */
int session_take_status(struct jail *jail, struct error *err);
/* Returns a descriptor from init. */
int session_open(struct jail *jail, enum channel_handle handle, struct error *err);
/* Kills the jail, and returns -1 with an error that gives `code` as the cause. */
int session_fail(struct jail *jail, int code, struct error *err);
