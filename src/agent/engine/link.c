#include "agent/engine/link.h"

#include "common/base/fd.h"
#include "common/base/process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 64 << 10 };

bool link_read(int fd, struct link_lines *lines)
{
    return fd_read_some(fd, &lines->text, CHUNK) > 0;
}

enum link_line link_take(struct link_lines *lines, size_t max, struct buf *line)
{
    const char *text = buf_str(&lines->text);
    const char *end = memchr(text + lines->searched, '\n', lines->text.len - lines->searched);
    size_t len = (end ? (size_t)(end - text) : lines->text.len) - lines->start;
    bool too_long = lines->overflowed || len > max;
    lines->overflowed = too_long && !end;
    if (!end) {
        buf_consume(&lines->text, too_long ? lines->text.len : lines->start);
        lines->start = 0;
        lines->searched = lines->text.len;
        return LINK_NO_LINE;
    }
    buf_truncate(line, 0);
    buf_add(line, text + lines->start, too_long ? 0 : len);
    lines->start = lines->searched = (size_t)(end - text) + 1;
    return too_long ? LINK_LONG_LINE : LINK_LINE;
}

/* In a session of its own, it gets no signal from the terminal. It learns that the front end has
 * gone from its pipes, and then saves its work as after any cancellation. */
static void __attribute__((noreturn))
be_engine(link_engine *engine, void *context, const int streams[3], int cancel_fd)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    for (int i = 0; i < 3; i++)
        if (streams[i] >= 0)
            dup2(streams[i], i);
    fd_close_from(3, &cancel_fd, 1);
    exit(engine(context, cancel_fd));
}

int link_start(struct link *link, link_engine *engine, void *context, bool takes_remarks,
               struct error *err)
{
    int pipes[][2] = {{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    signal(SIGPIPE, SIG_IGN);
    bool made = pipe2(pipes[0], O_CLOEXEC) == 0 && pipe2(pipes[1], O_CLOEXEC) == 0 &&
                (!takes_remarks || pipe2(pipes[2], O_CLOEXEC) == 0) &&
                pipe2(pipes[3], O_CLOEXEC | O_NONBLOCK) == 0;
    int streams[] = {pipes[0][0], pipes[1][1], pipes[2][1]};
    pid_t pid = made ? fork() : -1;
    if (pid == 0)
        be_engine(engine, context, streams, pipes[3][0]);
    *link = (struct link){pid, pipes[0][1], pipes[1][0], pipes[2][0], {pipes[3][0], pipes[3][1]}};
    for (size_t i = 0; i < ARRAY_LEN(streams); i++)
        fd_close(&streams[i]);
    if (pid > 0)
        return 0;
    error_sys(err, "cannot start the agent");
    link_stop(link);
    return -1;
}

cJSON *link_next(struct link *link)
{
    AUTO_BUF line = {0};
    cJSON *event = NULL;
    while (!event && link_take(&link->lines, SIZE_MAX, &line) == LINK_LINE)
        json_parse(buf_str(&line), line.len, JSON_LOSSY, &event, NULL);
    return event;
}

/* Only this side clears a cancellation, so one that comes at once after a request is never lost.
 * An engine that has died is noticed when its events end. */
void link_request(struct link *link, cJSON *request)
{
    for (char byte; read(link->cancel[0], &byte, 1) > 0;)
        continue;
    json_write_line(link->requests, request);
    cJSON_Delete(request);
}

void link_answer(struct link *link, const char *key, const char *text)
{
    AUTO_JSON *answer = cJSON_CreateObject();
    json_add_string(answer, key, text);
    json_write_line(link->requests, answer);
}

void link_cancel(struct link *link)
{
    (void)!write(link->cancel[1], "", 1);
}

int link_stop(struct link *link)
{
    if (!link->pid)
        return 0;
    int *fds[] = {&link->cancel[1], &link->cancel[0], &link->requests, &link->events,
                  &link->remarks};
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        fd_close(fds[i]);
    int status = link->pid > 0 ? process_wait(link->pid) : -1;
    buf_free(&link->lines.text);
    link->pid = 0;
    return status;
}
