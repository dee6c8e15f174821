#include "agent/serve/mcp_inbox.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/process.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    REMEMBERED = 64,
    READ_SIZE = 64 << 10,
    QUEUE_SIZE = 1 << 20,
    MAX_TOKEN = 256,
    TICK_MS = 100,
    /* A script may close the input after its last call, and still read the answers. */
    GRACE_MS = 2000,
};

/* No line of JSON is this, so the reader puts it in the place of one that is too long. */
static const char TOO_LONG[] = "\x01";

/* Ids are kept as hashes, and 0 is none. */
struct shared {
    _Atomic uint64_t current;
    _Atomic uint64_t cancelled[REMEMBERED];
    /* These are under the lock on the output. */
    int64_t began; /* 0 between calls */
    int64_t reported;
    char progress_token[MAX_TOKEN];
};

struct lines {
    int fd;
    struct buf text;
    size_t start;
    size_t searched;
};

struct mcp_inbox {
    struct lines lines;
    struct shared *shared;
    int cancel_fd;
    int wake_fd; /* tells the child that a call has begun */
    int lock_fd;
    pid_t reader;
};

static uint64_t hash_id(const cJSON *id)
{
    AUTO_BUF text = {0};
    rpc_print_id(&text, id);
    return hash_bytes(buf_str(&text), text.len) | 1;
}

static bool take_line(struct lines *lines, struct buf *line)
{
    const char *text = buf_str(&lines->text);
    const char *end = memchr(text + lines->searched, '\n', lines->text.len - lines->searched);
    if (!end) {
        buf_consume(&lines->text, lines->start);
        lines->start = 0;
        lines->searched = lines->text.len;
        return false;
    }
    buf_truncate(line, 0);
    buf_add(line, text + lines->start, (size_t)(end - text) - lines->start);
    lines->start = lines->searched = (size_t)(end - text) + 1;
    return true;
}

/* The kernel drops this kind of lock if its holder dies. */
static void lock_output(const struct mcp_inbox *inbox, short type)
{
    int saved = errno;
    while (fcntl(inbox->lock_fd, F_SETLKW, &(struct flock){.l_type = type}) < 0 && errno == EINTR)
        continue;
    errno = saved;
}

int mcp_inbox_send(const struct mcp_inbox *inbox, const cJSON *message)
{
    lock_output(inbox, F_WRLCK);
    int result = json_write_line(STDOUT_FILENO, message);
    lock_output(inbox, F_UNLCK);
    return result;
}

struct reader {
    const struct mcp_inbox *inbox;
    const struct mcp_server *server;
    int64_t progress_ms;
    int queue;
    struct lines lines;
    bool overflowed;
    size_t cancellations;
    int64_t closed; /* when the input did, or 0 */
};

/* Returns whether that was all that the message needs. */
static bool handle_early(struct reader *reader, const struct buf *line)
{
    const struct mcp_inbox *inbox = reader->inbox;
    AUTO_JSON *message = NULL;
    if (line->len > READ_SIZE || rpc_parse(buf_str(line), line->len, 0, &message, NULL) < 0)
        return false;
    if (json_is(message, "method", "notifications/cancelled")) {
        uint64_t id = hash_id(json_get(json_get(message, "params"), "requestId"));
        inbox->shared->cancelled[reader->cancellations++ % REMEMBERED] = id;
        if (inbox->shared->current == id)
            eventfd_write(inbox->cancel_fd, 1);
        return false;
    }
    if (!json_get_string(message, "method") || json_is(message, "method", "tools/call"))
        return false;
    AUTO_JSON *reply = mcp_answer(reader->server, line->data, line->len);
    if (reply)
        mcp_inbox_send(inbox, reply);
    return true;
}

static void read_messages(struct reader *reader)
{
    struct lines *lines = &reader->lines;
    bool is_open = fd_read_some(lines->fd, &lines->text, READ_SIZE) > 0;
    if (!is_open)
        buf_add_char(&lines->text, '\n');
    AUTO_BUF line = {0};
    while (take_line(lines, &line)) {
        if (reader->overflowed || line.len > MCP_MAX_MESSAGE) {
            buf_truncate(&line, 0);
            buf_add_str(&line, TOO_LONG);
        }
        reader->overflowed = false;
        if (handle_early(reader, &line))
            continue;
        buf_add_char(&line, '\n');
        is_open &= fd_write_all(reader->queue, line.data, line.len) == 0;
    }
    if (lines->text.len > MCP_MAX_MESSAGE) {
        reader->overflowed = true;
        buf_truncate(&lines->text, lines->searched = 0);
    }
    if (!is_open) {
        reader->closed = clock_ms();
        lines->fd = -1;
        fd_close(&reader->queue);
    }
}

static void watch_call(const struct reader *reader)
{
    struct shared *shared = reader->inbox->shared;
    lock_output(reader->inbox, F_WRLCK);
    int64_t now = clock_ms();
    if (shared->began && *shared->progress_token && now - shared->reported >= reader->progress_ms) {
        shared->reported = now;
        AUTO_JSON *message = cJSON_CreateObject();
        json_add_string(message, "jsonrpc", "2.0");
        json_add_string(message, "method", "notifications/progress");
        cJSON *params = json_add_object(message, "params");
        json_add(params, "progressToken", cJSON_CreateRaw(shared->progress_token));
        json_add(params, "progress", cJSON_CreateNumber((double)(now - shared->began) / 1000));
        json_write_line(STDOUT_FILENO, message);
    }
    if (shared->began && reader->closed && now - shared->began >= GRACE_MS &&
        now - reader->closed >= GRACE_MS / 2)
        eventfd_write(reader->inbox->cancel_fd, 1);
    lock_output(reader->inbox, F_UNLCK);
}

static void run_reader(struct reader *reader)
{
    const struct mcp_inbox *inbox = reader->inbox;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int kept[] = {reader->queue, inbox->cancel_fd, inbox->lock_fd, inbox->wake_fd};
    fd_close_from(STDERR_FILENO + 1, kept, ARRAY_LEN(kept));
    for (eventfd_t count;; watch_call(reader)) {
        struct pollfd polls[] = {{reader->lines.fd, POLLIN}, {inbox->wake_fd, POLLIN}};
        poll(polls, ARRAY_LEN(polls), inbox->shared->current ? TICK_MS : -1);
        eventfd_read(inbox->wake_fd, &count);
        if (polls[0].revents)
            read_messages(reader);
    }
}

int mcp_inbox_open(struct mcp_inbox **out, struct error *err)
{
    AUTO_MCP_INBOX *inbox = xcalloc(1, sizeof(*inbox));
    inbox->lines.fd = -1;
    inbox->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    inbox->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    inbox->lock_fd = memfd_create("output", MFD_CLOEXEC);
    inbox->shared = mmap(NULL, sizeof(*inbox->shared), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (inbox->cancel_fd < 0 || inbox->wake_fd < 0 || inbox->lock_fd < 0 ||
        inbox->shared == MAP_FAILED)
        return error_sys(err, "cannot start reading messages");
    *out = TAKE(inbox);
    return 0;
}

int mcp_inbox_start(struct mcp_inbox *inbox, const struct mcp_server *server, int64_t progress_ms,
                    struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot start reading messages");
    AUTO_FD queue = ends[1];
    inbox->lines.fd = ends[0];
    fcntl(queue, F_SETPIPE_SZ, QUEUE_SIZE);
    if ((inbox->reader = fork()) == 0)
        run_reader(&(struct reader){inbox, server, progress_ms, queue, {STDIN_FILENO}});
    return inbox->reader < 0 ? error_sys(err, "cannot start reading messages") : 0;
}

void mcp_inbox_close(struct mcp_inbox **inbox)
{
    struct mcp_inbox *closing = TAKE(*inbox);
    if (!closing)
        return;
    if (closing->reader > 0) {
        kill(closing->reader, SIGKILL);
        process_wait(closing->reader);
    }
    if (closing->shared != MAP_FAILED)
        munmap(closing->shared, sizeof(*closing->shared));
    fd_close(&closing->cancel_fd);
    fd_close(&closing->wake_fd);
    fd_close(&closing->lock_fd);
    fd_close(&closing->lines.fd);
    buf_free(&closing->lines.text);
    free(closing);
}

enum mcp_arrival mcp_inbox_next(struct mcp_inbox *inbox, int timeout_ms, struct buf *line)
{
    struct lines *lines = &inbox->lines;
    while (!take_line(lines, line)) {
        if (poll(&(struct pollfd){.fd = lines->fd, .events = POLLIN}, 1, timeout_ms) <= 0)
            return MCP_NOTHING_YET;
        if (fd_read_some(lines->fd, &lines->text, READ_SIZE) <= 0)
            return MCP_END;
    }
    return streq(buf_str(line), TOO_LONG) ? MCP_TOO_LONG : MCP_MESSAGE;
}

int mcp_inbox_cancel_fd(const struct mcp_inbox *inbox)
{
    return inbox->cancel_fd;
}

void mcp_inbox_begin(struct mcp_inbox *inbox, const struct mcp_call *call)
{
    struct shared *shared = inbox->shared;
    AUTO_BUF token = {0};
    rpc_print_id(&token, call->progress_token);
    eventfd_t count = 0;
    lock_output(inbox, F_WRLCK);
    shared->current = hash_id(call->id);
    eventfd_read(inbox->cancel_fd, &count);
    shared->began = shared->reported = clock_ms();
    buf_truncate(&token, token.len < MAX_TOKEN ? token.len : 0);
    memcpy(shared->progress_token, buf_str(&token), token.len + 1);
    lock_output(inbox, F_UNLCK);
    eventfd_write(inbox->wake_fd, 1);
}

void mcp_inbox_end(struct mcp_inbox *inbox)
{
    lock_output(inbox, F_WRLCK);
    inbox->shared->current = inbox->shared->began = 0;
    lock_output(inbox, F_UNLCK);
}

bool mcp_inbox_is_cancelled(const struct mcp_inbox *inbox, const cJSON *id)
{
    uint64_t hash = hash_id(id);
    for (size_t i = 0; i < REMEMBERED; i++)
        if (inbox->shared->cancelled[i] == hash)
            return true;
    return false;
}

void mcp_inbox_forget(struct mcp_inbox *inbox, const cJSON *id)
{
    uint64_t hash = hash_id(id);
    for (size_t i = 0; i < REMEMBERED; i++) {
        uint64_t expected = hash;
        atomic_compare_exchange_strong(&inbox->shared->cancelled[i], &expected, 0);
    }
}
