/* HTTP/1 messages. A head is never passed on as it came: it is parsed strictly and written anew, so
 * that the next server cannot see another request in it than cordon did. */
#pragma once

#include "common/base/error.h"
#include "proxy/stream.h"

enum { NET_HEAD_MAX = 64 * 1024, NET_FIELDS_MAX = 256 };

struct net_field {
    const char *name;
    const char *value;
};

struct net_head {
    const char *method; /* of a request */
    const char *target;
    int status; /* of a reply */
    const char *reason;
    bool old; /* HTTP/1.0 */
    struct net_field *fields;
    size_t count;
    char *text; /* what the others point into */
};

#define AUTO_HEAD CLEANUP(net_head_free) struct net_head

enum net_message { NET_REQUEST, NET_REPLY };

/* Takes one head off a stream. The error's code is EFBIG for a head past the limits, ETIMEDOUT for
 * a slow one, and ENODATA if nothing came at all. */
int net_head_read(struct net_stream *stream, enum net_message kind, int64_t deadline,
                  struct net_head *out, struct error *err);
void net_head_free(struct net_head *head);

/* The first such field's value, or NULL. */
const char *net_head_get(const struct net_head *head, const char *name);
/* Whether any such field, read as a list, holds `word`. */
bool net_head_lists(const struct net_head *head, const char *name, const char *word);
/* Whether a field is meant for this connection alone, or is among `others`, which ends in NULL. */
bool net_field_stays(const struct net_head *head, const char *name, const char *const *others);

/* A request's body. */
struct net_body {
    struct net_stream *stream;
    bool chunked;
    bool sized;    /* it came with a Content-Length, which `left` starts at */
    uint64_t left; /* of the body, or of the present chunk */
    bool in_chunk;
    bool done;
};

/* Refuses a request whose length could be read in two ways. */
int net_body_open(const struct net_head *head, struct net_stream *stream, struct net_body *out,
                  struct error *err);
/* Returns how many bytes it gave, 0 at the end, or -1 if the body is malformed or cut short. */
ssize_t net_body_read(struct net_body *body, char *out, size_t max);
/* Tells a client that waits for leave to send its body. */
int net_body_invite(const struct net_head *head, int fd);

/* Sends cordon's own last word on a connection. */
void net_reply(int fd, int status, const char *format, ...) PRINTF(3, 4);
/* The same for a request that could not be read. */
void net_reply_unreadable(int fd, const struct error *err);
