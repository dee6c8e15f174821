#include "tool/mcp/client.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define META "io.modelcontextprotocol/"

enum { DEFAULT_TIMEOUT_S = 60, READ_SIZE = 64 << 10, MAX_OUTPUT = 16 << 20, LAST_WORDS = 300 };

struct connection {
    int folder;
    int to, from;
    int64_t deadline;
    struct buf unsent, unread;
    size_t received;
    bool refused; /* the last error was the server's own answer */
};

static void disconnect(struct connection *connection)
{
    fd_close(&connection->folder);
    fd_close(&connection->to);
    fd_close(&connection->from);
    buf_free(&connection->unsent);
    buf_free(&connection->unread);
}

static void execute(const cJSON *server, int input, int output, int log)
{
    AUTO_STRV argv = {0};
    strv_add(&argv, json_get_string(server, "command") ?: "");
    for (const cJSON *word = json_first(server, "args"); word; word = word->next)
        strv_add(&argv, cJSON_GetStringValue(word) ?: "");
    const cJSON *variables = json_get(server, "env"), *variable;
    cJSON_ArrayForEach(variable, variables)
        setenv(variable->string, cJSON_GetStringValue(variable) ?: "", 1);
    signal(SIGPIPE, SIG_DFL);
    if (setsid() >= 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(log, STDERR_FILENO) >= 0)
        execvp(argv.items[0], argv.items);
    dprintf(log, "cannot run %s: %s\n", argv.items[0], strerror(errno));
    _exit(EXIT_NOT_FOUND);
}

/* Opening a FIFO for writing fails if nobody reads it, which tells that the server has gone. */
static int open_streams(struct connection *connection)
{
    connection->to = openat(connection->folder, "in", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (connection->to >= 0)
        connection->from = openat(connection->folder, "out", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return connection->from < 0 ? -1 : 0;
}

/* The server holds both ends of each FIFO, so it sees no end of file between requests. */
static int make_fifo(int folder, const char *name)
{
    unlinkat(folder, name, 0);
    return mkfifoat(folder, name, 0600) < 0 ? -1 : openat(folder, name, O_RDWR | O_CLOEXEC);
}

static int start(struct connection *connection, const cJSON *server, struct error *err)
{
    int folder = connection->folder;
    unlinkat(folder, "stateless", 0);
    AUTO_FD input = make_fifo(folder, "in");
    AUTO_FD output = make_fifo(folder, "out");
    AUTO_FD log = openat(folder, "log", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    pid_t pid = input < 0 || output < 0 || log < 0 || open_streams(connection) < 0 ? -1 : fork();
    if (pid < 0)
        return error_sys(err, "it cannot be started");
    if (pid == 0)
        execute(server, input, output, log);
    AUTO_FREE char *number = xasprintf("%d", (int)pid);
    return fs_replace_file(folder, "pid", number, strlen(number), 0600, false, err);
}

static void stop(const struct connection *connection)
{
    int64_t pid = kernel_read_number(connection->folder, "pid");
    if (pid > 1)
        kill((pid_t)-pid, SIGKILL);
    unlinkat(connection->folder, "pid", 0);
    unlinkat(connection->folder, "in", 0);
}

static int fail_with_last_words(const struct connection *connection, struct error *err)
{
    AUTO_FD log = openat(connection->folder, "log", O_RDONLY | O_CLOEXEC);
    AUTO_BUF words = {0};
    lseek(log, -LAST_WORDS, SEEK_END);
    fd_read_some(log, &words, LAST_WORDS);
    while (words.len && words.data[words.len - 1] == '\n')
        buf_truncate(&words, words.len - 1);
    return error_set(err, "it ended%s%s", words.len ? ": " : "", buf_str(&words));
}

/* Takes `message` over. */
static void queue(struct connection *connection, cJSON *message)
{
    json_add_string(message, "jsonrpc", "2.0");
    json_print(&connection->unsent, message);
    buf_add_char(&connection->unsent, '\n');
    cJSON_Delete(message);
}

/* Sends and receives at once, since a server may write before it has read everything. */
static int transfer(struct connection *connection, struct error *err)
{
    struct pollfd polls[] = {{connection->from, POLLIN},
                             {connection->unsent.len ? connection->to : -1, POLLOUT}};
    if (clock_left(connection->deadline) == 0 ||
        poll(polls, ARRAY_LEN(polls), clock_left(connection->deadline)) == 0)
        return error_set(err, "it did not answer in time, and was ended");
    ssize_t sent = polls[1].revents
                       ? write(connection->to, connection->unsent.data, connection->unsent.len)
                       : 0;
    ssize_t got =
        polls[0].revents ? fd_read_some(connection->from, &connection->unread, READ_SIZE) : -1;
    if (got == 0 || (sent < 0 && errno != EAGAIN && got < 0))
        return fail_with_last_words(connection, err);
    buf_consume(&connection->unsent, sent > 0 ? (size_t)sent : 0);
    connection->received += got > 0 ? (size_t)got : 0;
    if (connection->received > MAX_OUTPUT)
        return error_set(err, "it wrote more than %d MiB, and was ended", MAX_OUTPUT >> 20);
    return 0;
}

/* cordon declares no capability, so a server may ask for nothing but a ping. */
static void answer_server(struct connection *connection, const cJSON *request)
{
    cJSON *reply = cJSON_CreateObject();
    json_add_copy(reply, "id", json_get(request, "id"));
    bool ping = json_is(request, "method", "ping");
    cJSON *body = json_add_object(reply, ping ? "result" : "error");
    if (!ping) {
        json_add_int(body, "code", -32601);
        json_add_string(body, "message", "this client has no such method");
    }
    queue(connection, reply);
}

/* The answer with that id among the whole lines that have come, or NULL. Other lines are dropped.
 */
static cJSON *find_answer(struct connection *connection, const char *id)
{
    struct buf *text = &connection->unread;
    AUTO_JSON *found = NULL;
    size_t at = 0;
    for (char *end; !found && (end = memchr(buf_str(text) + at, '\n', text->len - at));) {
        AUTO_JSON *message = NULL;
        if (text->data[at] == '{')
            (void)json_parse(text->data + at, (size_t)(end - text->data) - at, JSON_LOSSY, &message,
                             NULL);
        at = (size_t)(end - text->data) + 1;
        if (json_get(message, "method") && json_get(message, "id"))
            answer_server(connection, message);
        else if (json_is(message, "id", id))
            found = TAKE(message);
    }
    buf_consume(text, at);
    return TAKE(found);
}

/* Takes `params` over. */
static int ask(struct connection *connection, const char *method, cJSON *params, cJSON **result,
               struct error *err)
{
    AUTO_FREE char *id = fs_random_name(8);
    cJSON *request = cJSON_CreateObject();
    json_add_string(request, "id", id);
    json_add_string(request, "method", method);
    json_add(request, "params", params);
    queue(connection, request);
    connection->refused = false;
    AUTO_JSON *answer = NULL;
    while (!(answer = find_answer(connection, id)))
        if (transfer(connection, err) < 0)
            return -1;
    *result = cJSON_DetachItemFromObjectCaseSensitive(answer, "result");
    connection->refused = !*result;
    return *result ? 0
                   : error_set(err, "it answered: %.1000s",
                               json_get_string(json_get(answer, "error"), "message") ?: "nothing");
}

static void add_identity(cJSON *parent, const char *key)
{
    cJSON *identity = json_add_object(parent, key);
    json_add_string(identity, "name", "cordon");
    json_add_string(identity, "version", PACKAGE_VERSION);
}

/* A server that refuses the handshake is taken for one of the revision that has none. */
static int greet(struct connection *connection, struct error *err)
{
    cJSON *params = cJSON_CreateObject();
    json_add_string(params, "protocolVersion", "2025-11-25");
    json_add_object(params, "capabilities");
    add_identity(params, "clientInfo");
    AUTO_JSON *result = NULL;
    AUTO_ERROR cause = {0};
    if (ask(connection, "initialize", params, &result, &cause) < 0)
        return connection->refused
                   ? fs_replace_file(connection->folder, "stateless", "", 0, 0600, false, err)
                   : error_move(err, &cause);
    cJSON *done = cJSON_CreateObject();
    json_add_string(done, "method", "notifications/initialized");
    queue(connection, done);
    return 0;
}

static int exchange(struct connection *connection, const cJSON *request, cJSON **result,
                    struct error *err)
{
    if (open_streams(connection) < 0 &&
        (start(connection, json_get(request, "server"), err) < 0 || greet(connection, err) < 0))
        return -1;
    cJSON *params = cJSON_Duplicate(json_get(request, "params"), true) ?: cJSON_CreateObject();
    if (faccessat(connection->folder, "stateless", F_OK, 0) == 0) {
        cJSON *meta = json_add_object(params, "_meta");
        json_add_string(meta, META "protocolVersion", "2026-07-28");
        json_add_object(meta, META "clientCapabilities");
        add_identity(meta, META "clientInfo");
    }
    return ask(connection, json_get_string(request, "method") ?: "", params, result, err);
}

int mcp_request(const struct files_context *context, const struct buf *input, struct buf *out,
                struct error *err)
{
    (void)context;
    AUTO_JSON *request = NULL;
    if (json_parse(buf_str(input), input->len, JSON_LOSSY, &request, err) < 0)
        return -1;
    const char *name = json_get_string(request, "name") ?: "";
    AUTO_FREE char *folder = xasprintf("%s/.cordon-mcp/%" PRIx64, text_env("TMPDIR") ?: "/tmp",
                                       hash_bytes(name, strlen(name)));
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    int64_t seconds = json_get_int(json_get(request, "server"), "timeout", DEFAULT_TIMEOUT_S);
    CLEANUP(disconnect)
    struct connection connection = {open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), -1, -1,
                                    clock_deadline(seconds * 1000)};
    AUTO_JSON *reply = cJSON_CreateObject();
    AUTO_ERROR cause = {0};
    cJSON *result = NULL;
    if (exchange(&connection, request, &result, &cause) == 0)
        json_add(reply, "result", result);
    else
        json_add_string(reply, "error", cause.message);
    if (!result && !connection.refused)
        stop(&connection);
    json_print(out, reply);
    return 0;
}
