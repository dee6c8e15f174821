#include "agent/serve/mcp_inbox.h"

#include "common/base/fd.h"
#include "common/base/process.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { REMEMBERED = 64, READ_SIZE = 64 * 1024, MAX_CANCELLATION = 4096 };

/* No line of JSON is this, so the reader puts it in the place of one that is too long. */
static const char TOO_LONG[] = "\x01";

/* Ids are kept as hashes, and 0 is none. */
struct shared {
    _Atomic uint64_t current;
    _Atomic uint64_t cancelled[REMEMBERED];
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
    pid_t reader;
};

static uint64_t hash_id(const cJSON *id)
{
    AUTO_BUF text = {0};
    if (id)
        json_print(&text, id);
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

static void note_cancellation(const struct mcp_inbox *inbox, const struct buf *line, size_t *count)
{
    AUTO_JSON *message = NULL;
    if (line->len > MAX_CANCELLATION || !strstr(buf_str(line), "cancelled") ||
        json_parse(line->data, line->len, 0, &message, NULL) < 0)
        return;
    const char *method = json_get_string(message, "method");
    if (!method || !streq(method, "notifications/cancelled"))
        return;
    uint64_t id = hash_id(json_get(json_get(message, "params"), "requestId"));
    inbox->shared->cancelled[(*count)++ % REMEMBERED] = id;
    if (inbox->shared->current == id)
        eventfd_write(inbox->cancel_fd, 1);
}

static void relay(const struct mcp_inbox *inbox, int input, int output)
{
    struct lines lines = {.fd = input};
    struct buf line = {0};
    size_t cancellations = 0;
    for (bool is_open = true, overflowed = false; is_open;) {
        poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, -1);
        is_open = fd_read_some(input, &lines.text, READ_SIZE) > 0;
        if (!is_open)
            buf_add_char(&lines.text, '\n');
        while (take_line(&lines, &line)) {
            if (overflowed || line.len > MCP_MAX_MESSAGE) {
                buf_truncate(&line, 0);
                buf_add_str(&line, TOO_LONG);
            }
            overflowed = false;
            note_cancellation(inbox, &line, &cancellations);
            buf_add_char(&line, '\n');
            if (fd_write_all(output, line.data, line.len) < 0)
                return;
        }
        if (lines.text.len > MCP_MAX_MESSAGE) {
            overflowed = true;
            buf_truncate(&lines.text, lines.searched = 0);
        }
    }
}

int mcp_inbox_open(int input, struct mcp_inbox **out, struct error *err)
{
    AUTO_MCP_INBOX *inbox = xcalloc(1, sizeof(*inbox));
    int ends[2] = {-1, -1};
    inbox->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    inbox->shared = mmap(NULL, sizeof(*inbox->shared), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool is_ready = inbox->cancel_fd >= 0 && inbox->shared != MAP_FAILED && !pipe2(ends, O_CLOEXEC);
    AUTO_FD writer = ends[1];
    inbox->lines.fd = ends[0];
    if (!is_ready || (inbox->reader = fork()) < 0)
        return error_sys(err, "cannot start reading messages");
    if (inbox->reader == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(STDOUT_FILENO);
        close(ends[0]);
        relay(inbox, input, writer);
        _exit(0);
    }
    *out = TAKE(inbox);
    return 0;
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

void mcp_inbox_begin(struct mcp_inbox *inbox, const cJSON *id)
{
    eventfd_t count = 0;
    inbox->shared->current = hash_id(id);
    eventfd_read(inbox->cancel_fd, &count);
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
