/* Reading and writing a non-blocking socket from a thread of its own. These return -1 and set
 * errno, to ETIMEDOUT at a deadline. */
#pragma once

#include "common/base/buf.h"

#include <stdint.h>
#include <sys/types.h>

/* With `fd` at -1, a stream is just its buffer. */
struct net_stream {
    int fd;
    struct buf pending; /* read from the socket and not yet used */
};

int net_wait(int fd, short events, int64_t deadline);

/* Adds to `pending` what one read gives. Returns how much that was; 0 is the end. */
ssize_t net_stream_fill(struct net_stream *stream, int64_t deadline);
/* Closes the socket and frees the buffer. */
void net_stream_close(struct net_stream *stream);

/* Gives up on a peer that takes nothing for NET_STALL_MS. */
int net_send(int fd, const void *bytes, size_t len);
/* The same for one chunk of a chunked body; an empty one ends the body. */
int net_send_chunk(int fd, const void *bytes, size_t len);

enum {
    NET_HEAD_MS = 30 * 1000,      /* for a request's head, or a TLS hello once it has begun */
    NET_DIAL_MS = 30 * 1000,      /* for a connection to be made */
    NET_STALL_MS = 15 * 60 * 1000 /* of silence in the middle of an HTTP exchange */
};
