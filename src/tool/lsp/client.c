#include "tool/lsp/client.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    HEADER_MAX = 4096,
    MESSAGE_MAX = 16 << 20,
    RECEIVED_MAX = 64 << 20,
    TOKENS_MAX = 100,
    READ_SIZE = 64 << 10,
    RETRY_MS = 100,
};

enum { CONTENT_MODIFIED = -32801, SERVER_CANCELLED = -32802 };

static const char capabilities[] =
    "{\"general\": {\"positionEncodings\": [\"utf-8\", \"utf-16\"]},"
    " \"window\": {\"workDoneProgress\": true},"
    " \"workspace\": {\"didChangeWatchedFiles\": {\"dynamicRegistration\": true}},"
    " \"textDocument\": {\"synchronization\": {\"didSave\": true}, \"diagnostic\": {},"
    "  \"publishDiagnostics\": {\"versionSupport\": true},"
    "  \"hover\": {\"contentFormat\": [\"plaintext\"]}},"
    " \"experimental\": {\"serverStatusNotification\": true}}";

void lsp_add_uri(cJSON *object, const char *key, const char *path)
{
    AUTO_BUF uri = {0};
    buf_add_str(&uri, "file://");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buf_printf(&uri, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    json_add_string(object, key, uri.data);
}

char *lsp_path_of(const char *uri)
{
    const char *at = uri ? text_after(uri, "file://") : NULL;
    if (!at || *at != '/')
        return NULL;
    AUTO_BUF path = {0};
    while (*at) {
        bool escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        buf_add_char(&path, escape ? (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += escape ? 3 : 1;
    }
    return buf_take(&path);
}

static void stop(struct lsp_client *client, const char *why)
{
    if (client->failure)
        return;
    client->failure = why;
    fd_close(&client->fd);
    if (client->pid > 0) {
        kill(-client->pid, SIGKILL);
        process_wait(client->pid);
    }
    buf_free(&client->input);
    buf_free(&client->output);
}

static void send_message(struct lsp_client *client, cJSON *message)
{
    AUTO_BUF text = {0};
    json_add_string(message, "jsonrpc", "2.0");
    json_print(&text, message);
    if (!client->failure)
        buf_printf(&client->output, "Content-Length: %zu\r\n\r\n%s", text.len, text.data);
    json_free(&message);
}

static cJSON *new_call(const char *method, cJSON *params)
{
    cJSON *message = cJSON_CreateObject();
    json_add_string(message, "method", method);
    json_add(message, "params", params);
    return message;
}

void lsp_notify(struct lsp_client *client, const char *method, cJSON *params)
{
    send_message(client, new_call(method, params));
}

/* A server stalls until it has an answer. Null suits all that it may ask, and changes nothing. */
static void answer_server(struct lsp_client *client, const cJSON *request)
{
    const cJSON *items = json_get(json_get(request, "params"), "items"), *item;
    cJSON *reply = cJSON_CreateObject();
    json_add(reply, "id", cJSON_Duplicate(json_get(request, "id"), true));
    cJSON *result = json_add(reply, "result", items ? cJSON_CreateArray() : cJSON_CreateNull());
    cJSON_ArrayForEach(item, items)
        json_add(result, NULL, cJSON_CreateNull());
    send_message(client, reply);
}

struct lsp_report *lsp_report_of(struct lsp_client *client, const char *path)
{
    struct table_slot *slot = table_slot(&client->reports, path, strlen(path));
    if (!slot->value)
        slot->value = xcalloc(1, sizeof(struct lsp_report));
    return slot->value;
}

static void take_diagnostics(struct lsp_client *client, const cJSON *params)
{
    AUTO_FREE char *path = lsp_path_of(json_get_string(params, "uri"));
    if (!path)
        return;
    struct lsp_report *report = lsp_report_of(client, path);
    json_free(&report->diagnostics);
    report->diagnostics = cJSON_Duplicate(json_get(params, "diagnostics"), true);
    report->is_current = cJSON_IsArray(report->diagnostics) &&
                         json_get_int(params, "version", report->version) == report->version;
}

static void take_progress(struct lsp_client *client, const cJSON *params)
{
    const char *kind = json_get_string(json_get(params, "value"), "kind") ?: "";
    AUTO_BUF token = {0};
    if (json_get(params, "token"))
        json_print(&token, json_get(params, "token"));
    if (streq(kind, "begin") && client->tokens.len < TOKENS_MAX)
        strv_add_unique(&client->tokens, buf_str(&token));
    for (size_t i = client->tokens.len; streq(kind, "end") && i-- > 0;)
        if (streq(client->tokens.items[i], buf_str(&token)))
            strv_remove(&client->tokens, i);
}

static void take_message(struct lsp_client *client, cJSON **message)
{
    const char *method = json_get_string(*message, "method");
    const cJSON *params = json_get(*message, "params");
    if (!method) {
        if (!client->response && json_get_int(*message, "id", -1) == client->last_id)
            client->response = TAKE(*message);
        return;
    }
    if (json_get(*message, "id"))
        answer_server(client, *message);
    else if (streq(method, "textDocument/publishDiagnostics"))
        take_diagnostics(client, params);
    else if (streq(method, "$/progress"))
        take_progress(client, params);
    else if (streq(method, "experimental/serverStatus"))
        client->is_loading = !json_get_bool(params, "quiescent", true);
    else
        return;
    client->active_at = clock_ms();
}

/* Returns how many bytes the message took, or 0 if there is no whole one. */
static size_t read_message(struct lsp_client *client, const char *start, size_t len)
{
    const char *end = memmem(start, len < HEADER_MAX ? len : HEADER_MAX, "\r\n\r\n", 4);
    if (!end && len < HEADER_MAX)
        return 0;
    AUTO_FREE char *header = xstrndup(start, end ? (size_t)(end - start) : 0);
    const char *field = strcasestr(header, "Content-Length:");
    size_t size = field ? strtoul(strchr(field, ':') + 1, NULL, 10) : SIZE_MAX;
    size_t skip = end ? (size_t)(end - start) + 4 : 0;
    if (size <= MESSAGE_MAX && skip + size > len)
        return 0;
    AUTO_JSON *message = NULL;
    if (size > MESSAGE_MAX || json_parse(start + skip, size, JSON_LOSSY, &message, NULL) < 0) {
        stop(client, "broke the protocol");
        return 0;
    }
    take_message(client, &message);
    return skip + size;
}

static void receive(struct lsp_client *client)
{
    ssize_t got = fd_read_some(client->fd, &client->input, READ_SIZE);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0 || (client->received += (size_t)got) > RECEIVED_MAX) {
        stop(client, got <= 0 ? "ended" : "sent too much");
        return;
    }
    size_t at = 0;
    for (size_t size;
         (size = read_message(client, client->input.data + at, client->input.len - at));)
        at += size;
    if (!client->failure)
        buf_consume(&client->input, at);
}

bool lsp_is_busy(const struct lsp_client *client)
{
    return client->is_loading || client->tokens.len;
}

int lsp_exchange(struct lsp_client *client, int64_t until, struct error *err)
{
    if (clock_left(client->deadline) == 0) {
        /* One that is at work gets another chance with the next question. */
        if (!client->failure && lsp_is_busy(client) && client->received)
            return error_set(err, "%s is still at work", client->name);
        stop(client, "did not answer in time");
    }
    struct pollfd watch = {client->fd, POLLIN | (client->output.len ? POLLOUT : 0)};
    bool sooner = !client->deadline || until < client->deadline;
    if (!client->failure && poll(&watch, 1, clock_left(sooner ? until : client->deadline)) > 0) {
        ssize_t sent = watch.revents & POLLOUT
                           ? send(client->fd, client->output.data, client->output.len, MSG_NOSIGNAL)
                           : 0;
        if (sent > 0)
            buf_consume(&client->output, (size_t)sent);
        if (watch.revents & ~POLLOUT)
            receive(client);
    }
    return client->failure ? error_set(err, "%s %s", client->name, client->failure) : 0;
}

/* A server that has learnt something new meanwhile drops a request, for it to be sent again. */
static bool is_dropped(const cJSON *response)
{
    int64_t code = json_get_int(json_get(response, "error"), "code", 0);
    return code == CONTENT_MODIFIED || code == SERVER_CANCELLED;
}

static int cancel_request(struct lsp_client *client)
{
    cJSON *params = cJSON_CreateObject();
    json_add_int(params, "id", client->last_id);
    lsp_notify(client, "$/cancelRequest", params);
    return -1;
}

int lsp_request(struct lsp_client *client, const char *method, cJSON *params, cJSON **result,
                struct error *err)
{
    AUTO_JSON *call = new_call(method, params);
    do {
        cJSON *message = cJSON_Duplicate(call, true);
        json_add_int(message, "id", ++client->last_id);
        json_free(&client->response);
        send_message(client, message);
        int64_t retry_at = clock_deadline(RETRY_MS);
        while (!client->response || (is_dropped(client->response) && clock_left(retry_at)))
            if (lsp_exchange(client, client->response ? retry_at : client->deadline, err) < 0)
                return cancel_request(client);
    } while (is_dropped(client->response));
    if (result)
        *result = cJSON_DetachItemFromObjectCaseSensitive(client->response, "result");
    return 0;
}

static void spawn(struct lsp_client *client, const char *root)
{
    AUTO_STRV argv = {0};
    const cJSON *word;
    cJSON_ArrayForEach(word, json_get(client->server, "command"))
        strv_add(&argv, cJSON_GetStringValue(word) ?: "");
    int pair[2];
    if (!argv.len || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return;
    client->fd = pair[0];
    client->pid = fork();
    if (client->pid == 0) {
        cJSON_ArrayForEach(word, json_get(client->server, "env"))
            setenv(word->string, cJSON_GetStringValue(word) ?: "", 1);
        if (setpgid(0, 0) == 0 && chdir(root) == 0 && dup2(pair[1], STDIN_FILENO) >= 0 &&
            dup2(pair[1], STDOUT_FILENO) >= 0)
            execvp(argv.items[0], argv.items);
        _exit(EXIT_CANNOT_EXECUTE);
    }
    if (client->pid > 0)
        setpgid(client->pid, client->pid);
    close(pair[1]);
    fd_set_nonblocking(client->fd, true);
}

struct lsp_client *lsp_client_start(const cJSON *server, const char *root, int64_t deadline)
{
    struct lsp_client *client = xmalloc(sizeof(*client));
    *client = (struct lsp_client){
        .server = server, .name = json_get_string(server, "name"), .fd = -1, .deadline = deadline};
    spawn(client, root);
    if (client->pid <= 0)
        stop(client, "could not be started");
    cJSON *params = cJSON_CreateObject();
    json_add_int(params, "processId", getpid());
    lsp_add_uri(params, "rootUri", root);
    cJSON *folders = json_add(params, "workspaceFolders", cJSON_CreateArray());
    cJSON *folder = json_add(folders, NULL, cJSON_CreateObject());
    lsp_add_uri(folder, "uri", root);
    json_add_string(folder, "name", "workspace");
    json_add(params, "capabilities", cJSON_Parse(capabilities));
    if (json_get(server, "options"))
        json_add(params, "initializationOptions",
                 cJSON_Duplicate(json_get(server, "options"), true));

    AUTO_JSON *result = NULL;
    lsp_request(client, "initialize", params, &result, NULL);
    client->capabilities = cJSON_DetachItemFromObjectCaseSensitive(result, "capabilities");
    if (!client->capabilities)
        stop(client, "refused to start");
    client->is_loading = json_get_bool(server, "reports_status", false);
    lsp_notify(client, "initialized", cJSON_CreateObject());
    return client;
}

void lsp_client_free(struct lsp_client *client)
{
    stop(client, "was stopped");
    for (size_t i = 0; i < client->reports.cap; i++) {
        struct lsp_report *report = client->reports.slots[i].value;
        if (report)
            json_free(&report->diagnostics);
        free(report);
    }
    table_free(&client->reports);
    strv_free(&client->tokens);
    strv_free(&client->open);
    json_free(&client->response);
    json_free(&client->capabilities);
    free(client);
}
