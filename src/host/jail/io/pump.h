/* A pump moves one stream between the host and a pipe to the jail, and never blocks for long.
 * A command gets no descriptor of the host's: through /proc/self/fd it could reopen a file or a
 * pipe the other way round, walk from a folder, or connect a socket anew. */
#pragma once

#include "host/jail/io/command.h"
#include "host/jail/io/escapes.h"

#include <poll.h>
#include <sys/types.h>

/* Carries a command's output to a descriptor, or to a function. */
struct pump_out {
    int from;     /* -1 once it has ended */
    int to;       /* -1 for the function */
    size_t chunk; /* how much `to` takes without blocking, once it polls as writable */
    struct buf pending;
    size_t left; /* once the command has ended: how much of the pipe still counts */
    int failure; /* the errno of a write that failed for another reason than a closed pipe */
    const struct jail_command *command;
    int stream;
    bool to_terminal;
    struct escapes escapes;
};

#define PUMP_OUT_NONE ((struct pump_out){.from = -1, .to = -1})

/* Each returns the command's end of the pipe, or -1 with errno set. `host` is -1 for a function. */
int pump_out_open(struct pump_out *pump, int host);
struct pollfd pump_out_poll(const struct pump_out *pump);
void pump_out_step(struct pump_out *pump);
/* From now on it carries only what the pipe already holds, since processes that the command left
 * behind may write for ever. */
void pump_out_finish(struct pump_out *pump);
bool pump_out_is_done(const struct pump_out *pump);
void pump_out_close(struct pump_out *pump);

/* Carries a descriptor or a buffer to a command's input. What the command does not read stays with
 * the host, as far as the kind of file allows, so that `while read x; do cordon run ...` works. */
struct pump_in {
    int from;   /* borrowed; -1 for a buffer */
    int to;     /* -1 once it has ended */
    int unread; /* a copy of the command's end, to see how much is left there */
    struct buf pending;
    size_t at;
    bool peeking;  /* `from` is a pipe that is copied without being consumed */
    size_t peeked; /* so much of what it still holds has been given to the command */
    size_t total;
};

#define PUMP_IN_NONE ((struct pump_in){.from = -1, .to = -1, .unread = -1})

int pump_in_open(struct pump_in *pump, int host, const struct buf *content);
struct pollfd pump_in_poll(const struct pump_in *pump);
void pump_in_step(struct pump_in *pump);
void pump_in_close(struct pump_in *pump);

/* Opens the host's pipe or terminal again, so that making it non-blocking affects no one else.
 * Where that is refused, it returns a plain copy. */
int pump_reopen(int host, int access);
