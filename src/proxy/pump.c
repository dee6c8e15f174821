#include "proxy/pump.h"

#include "common/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { COPY_SIZE = 32 * 1024, PIPE_SIZE = 512 * 1024, IDLE_MS = 1000 };

struct flow {
    int from;
    int to;
    bool mute;
    bool done;
    char *buffer;
    size_t start;
    size_t held; /* in the pipe if there is one, else in the buffer */
    bool busy;   /* the last read filled the buffer */
    int pipe[2];
};

static void borrow_pipe(struct flow *flow, atomic_int *lent)
{
    if (atomic_fetch_add(lent, 1) < NET_PIPES && pipe2(flow->pipe, O_CLOEXEC | O_NONBLOCK) == 0)
        fcntl(flow->pipe[1], F_SETPIPE_SZ, PIPE_SIZE);
    else
        atomic_fetch_sub(lent, 1);
}

static void return_pipe(struct flow *flow, atomic_int *lent)
{
    if (flow->pipe[0] >= 0)
        atomic_fetch_sub(lent, 1);
    fd_close(&flow->pipe[0]);
    fd_close(&flow->pipe[1]);
    flow->busy = false;
}

static ssize_t take_in(struct flow *flow, atomic_int *lent)
{
    if (flow->busy && flow->pipe[0] < 0)
        borrow_pipe(flow, lent);
    if (flow->pipe[0] >= 0)
        return splice(flow->from, NULL, flow->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    if (!flow->buffer)
        flow->buffer = xmalloc(COPY_SIZE);
    ssize_t got = read(flow->from, flow->buffer, COPY_SIZE);
    flow->start = 0;
    flow->busy = got == COPY_SIZE && !flow->mute;
    return got;
}

static ssize_t give_out(struct flow *flow)
{
    if (flow->pipe[0] >= 0)
        return splice(flow->pipe[0], NULL, flow->to, NULL, flow->held, SPLICE_F_NONBLOCK);
    return send(flow->to, flow->buffer + flow->start, flow->held, MSG_NOSIGNAL);
}

static void advance(struct flow *flow, struct flow *back, atomic_int *lent)
{
    if (!flow->held) {
        ssize_t got = take_in(flow, lent);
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
    ssize_t sent = flow->held ? give_out(flow) : 0;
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

static bool has_spare_pipe(const struct flow *flow)
{
    return flow->pipe[0] >= 0 && (flow->done || !flow->held);
}

void net_pump(const struct net_pump *pump)
{
    struct flow flows[] = {
        {.from = pump->client, .to = pump->server, .mute = pump->mute_client, .pipe = {-1, -1}},
        {.from = pump->server, .to = pump->client, .pipe = {-1, -1}},
    };
    bool gated = pump->gate != NULL;
    /* A muted client has nothing to add once the server is done. */
    while (!flows[1].done || !(flows[0].done || flows[0].mute)) {
        struct pollfd waits[] = {awaited(&flows[0]), awaited(&flows[1])};
        bool spare = has_spare_pipe(&flows[0]) || has_spare_pipe(&flows[1]);
        int ready = (int)TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), spare ? IDLE_MS : -1));
        if (ready < 0)
            break;
        if (gated && waits[0].revents) {
            gated = false;
            if (!pump->gate(pump->context))
                break;
        }
        for (size_t i = 0; i < ARRAY_LEN(flows); i++) {
            if (waits[i].revents && !flows[i].done)
                advance(&flows[i], &flows[!i], pump->pipes_lent);
            if (ready == 0 && has_spare_pipe(&flows[i]))
                return_pipe(&flows[i], pump->pipes_lent);
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(flows); i++) {
        return_pipe(&flows[i], pump->pipes_lent);
        free(flows[i].buffer);
    }
}
