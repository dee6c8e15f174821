/* A jail runs one command for each question, but servers must outlive it. So the first command
 * leaves a process behind that keeps them, and every command passes its question to that. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "tool/lsp/lsp.h"
#include "tool/lsp/servers.h"
#include "tool/lsp/session.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* An abstract name, which belongs to the jail's own network namespace and goes with its listener.
 */
static const struct sockaddr_un address = {AF_UNIX, "\0cordon-lsp"};

/* The part of a question's time for which it waits for an index. */
enum { INDEX_SHARE = 3 };

static void set_deadline(struct lsp_session *session, int64_t timeout_ms)
{
    session->deadline = clock_deadline(timeout_ms);
    session->index_deadline = clock_deadline(timeout_ms / INDEX_SHARE + 1);
    for (size_t i = 0; i < session->client_count; i++) {
        session->clients[i]->deadline = session->deadline;
        session->clients[i]->received = 0;
    }
}

/* Returns how long to wait for the next question; 0 if the files can no longer be trusted. */
static int64_t serve(struct lsp_session *session, int fd)
{
    AUTO_BUF input = {0};
    AUTO_JSON *request = NULL;
    if (fd_read_all(fd, &input, FILES_ARGUMENTS_MAX) < 0 ||
        json_parse(buf_str(&input), input.len, 0, &request, NULL) < 0 ||
        lsp_session_write(session, json_get(request, "files"), NULL, NULL) < 0)
        return 0;
    const cJSON *question = json_get(request, "question");
    AUTO_BUF text = {0};
    AUTO_ERROR why = {0};
    session->context.max_bytes = (size_t)json_get_int(request, "max_bytes", FILES_ANSWER_DEFAULT);
    set_deadline(session, json_get_int(request, "timeout_ms", 1));
    int result =
        json_get(question, "targets")
            ? lsp_diagnostics(session, question, json_get(request, "originals"), &text, &why)
            : lsp_references(session, question, &text, &why);
    if (session->is_spoilt)
        return 0;
    set_deadline(session, 0);
    AUTO_JSON *reply = cJSON_CreateObject();
    json_add_string(reply, "text", result < 0 ? why.message : buf_str(&text));
    json_add_bool(reply, "answered", result == 0);
    json_write_line(fd, reply);
    return json_get_int(request, "idle_ms", 0);
}

/* Servers go on indexing meanwhile, and would block if nobody read what they report. */
static bool await_question(struct lsp_session *session, int listener, int64_t deadline)
{
    AUTO_FREE struct pollfd *watches = xcalloc(session->client_count + 1, sizeof(*watches));
    while (clock_left(deadline) != 0) {
        watches[0] = (struct pollfd){listener, POLLIN};
        for (size_t i = 0; i < session->client_count; i++) {
            const struct lsp_client *client = session->clients[i];
            watches[i + 1] =
                (struct pollfd){client->fd, POLLIN | (client->output.len ? POLLOUT : 0)};
        }
        poll(watches, session->client_count + 1, clock_left(deadline));
        if (watches[0].revents)
            return true;
        for (size_t i = 0; i < session->client_count; i++)
            if (watches[i + 1].revents)
                lsp_exchange(session->clients[i], clock_ms(), NULL);
    }
    return false;
}

static void __attribute__((noreturn))
keep_servers(const struct files_context *context, const cJSON *table, int listener)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    fd_close_from(STDERR_FILENO + 1, &listener, 1);
    setsid();
    struct lsp_session session = {*context, table};
    int64_t idle_ms;
    do {
        AUTO_FD fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        idle_ms = serve(&session, fd);
    } while (idle_ms > 0 && await_question(&session, listener, clock_deadline(idle_ms)));
    close(listener);
    for (size_t i = 0; i < session.client_count; i++)
        lsp_client_free(session.clients[i]);
    _exit(0);
}

/* Does nothing if the name is taken, as it is while the servers are kept. */
static int start_keeper(const struct files_context *context, struct error *err)
{
    AUTO_FD listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return 0;
    AUTO_JSON *table = NULL;
    if (lsp_servers_load(context, &table, err) < 0)
        return -1;
    pid_t pid = listen(listener, 1) < 0 ? -1 : fork();
    if (pid == 0)
        keep_servers(context, table, listener);
    return pid < 0 ? error_sys(err, "cannot start the keeper of the language servers") : 0;
}

int lsp_answer(const struct files_context *context, const struct buf *input, struct buf *out,
               struct error *err)
{
    if (start_keeper(context, err) < 0)
        return -1;
    AUTO_FD fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        fd_write_all(fd, input->data, input->len) < 0 || shutdown(fd, SHUT_WR) < 0 ||
        fd_read_all(fd, out, FILES_ARGUMENTS_MAX) < 0)
        return error_sys(err, "cannot reach the language servers");
    return 0;
}
