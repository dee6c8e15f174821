#include "proxy/pump.h"

#include "common/base/fd.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

/* Only the pages that a read fills take memory. */
enum { BUFFER_SIZE = 256 * 1024 };

struct flow {
    int from;
    int to;
    bool mute;
    bool done;
    char *buffer;
    size_t start;
    size_t held;
};

static void advance(struct flow *flow, struct flow *back)
{
    if (!flow->held) {
        ssize_t got = read(flow->from, flow->buffer, BUFFER_SIZE);
        flow->start = 0;
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            shutdown(flow->to, SHUT_WR);
            flow->done = true;
            back->done |= got < 0;
            return;
        }
        flow->held = flow->mute ? 0 : (size_t)got;
    }
    ssize_t sent =
        flow->held ? send(flow->to, flow->buffer + flow->start, flow->held, MSG_NOSIGNAL) : 0;
    /* The other direction goes on: a peer that takes no more may still have said why. */
    flow->done = sent < 0 && errno != EAGAIN;
    flow->start += sent > 0 ? (size_t)sent : 0;
    flow->held -= sent > 0 ? (size_t)sent : 0;
}

static struct pollfd awaited(const struct flow *flow)
{
    if (flow->done)
        return (struct pollfd){.fd = -1};
    return flow->held ? (struct pollfd){flow->to, POLLOUT, 0}
                      : (struct pollfd){flow->from, POLLIN, 0};
}

void net_pump(const struct net_pump *pump)
{
    struct flow flows[] = {
        {.from = pump->client,
         .to = pump->server,
         .mute = pump->mute_client,
         .buffer = xmalloc(BUFFER_SIZE)},
        {.from = pump->server, .to = pump->client, .buffer = xmalloc(BUFFER_SIZE)},
    };
    bool gated = pump->gate != NULL;
    /* A muted client has nothing to add once the server is done. */
    while (!flows[1].done || !(flows[0].done || flows[0].mute)) {
        struct pollfd waits[] = {awaited(&flows[0]), awaited(&flows[1])};
        if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), -1)) < 0)
            break;
        if (gated && waits[0].revents) {
            gated = false;
            if (!pump->gate(pump->context))
                break;
        }
        for (size_t i = 0; i < ARRAY_LEN(flows); i++)
            if (waits[i].revents && !flows[i].done)
                advance(&flows[i], &flows[!i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(flows); i++)
        free(flows[i].buffer);
}
