#include "agent/acp/server.h"

#include "agent/acp/content.h"
#include "agent/serve/rpc.h"
#include "common/base/fs.h"
#include "common/base/text.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define BOX_PREFIX "acp-"

enum { PROTOCOL_VERSION = 1, MAX_MESSAGE = 16 << 20, MAX_THREADS = 64 };

struct server {
    server_engine *engine;
    const void *context;
    struct thread *threads[MAX_THREADS];
};

struct request {
    struct server *server;
    const char *method;
    const cJSON *id, *params;
    struct thread **thread; /* the one that it names, or NULL */
};

static void succeed(const struct request *request, cJSON *result)
{
    cJSON *reply = rpc_new_reply(request->id);
    json_add(reply, "result", result);
    thread_write(reply);
}

static int initialize(const struct request *request, struct error *err)
{
    if (!cJSON_IsNumber(json_get(request->params, "protocolVersion")))
        return error_set(err, "\"protocolVersion\" must be a number");
    cJSON *result = cJSON_CreateObject();
    json_add_int(result, "protocolVersion", PROTOCOL_VERSION);
    cJSON *able = json_add_object(result, "agentCapabilities");
    json_add_bool(able, "loadSession", true);
    json_add_bool(json_add_object(able, "promptCapabilities"), "image", true);
    cJSON *sessions = json_add_object(able, "sessionCapabilities");
    json_add_object(sessions, "resume");
    json_add_object(sessions, "close");
    cJSON *info = json_add_object(result, "agentInfo");
    json_add_string(info, "name", "cordon");
    json_add_string(info, "version", PACKAGE_VERSION);
    json_add_array(result, "authMethods");
    succeed(request, result);
    return 0;
}

struct start {
    const struct server *server;
    const struct thread *thread;
};

static int run_engine(void *context, int cancel_fd)
{
    const struct start *start = context;
    return start->server->engine(start->server->context, start->thread, cancel_fd);
}

static void end_thread(struct thread **slot)
{
    thread_cancel(*slot);
    thread_free(TAKE(*slot));
}

/* The reply is sent once the engine is ready, or has failed. */
static int open_thread(const struct request *request, struct error *err)
{
    const char *cwd = json_get_string(request->params, "cwd");
    const char *id = json_get_string(request->params, "sessionId");
    bool is_stored = !streq(request->method, "session/new");
    AUTO_JSON *servers = NULL;
    if (!cwd || *cwd != '/')
        return error_set(err, "\"cwd\" must be an absolute path");
    if (is_stored && !id)
        return error_set(err, "\"sessionId\" must be a string");
    if (content_read_servers(json_get(request->params, "mcpServers"), &servers, err) < 0)
        return -1;
    if (is_stored && request->thread)
        end_thread(request->thread);
    struct thread **slot = request->server->threads;
    while (*slot)
        if (++slot == request->server->threads + MAX_THREADS)
            return error_set(err, "%d sessions are open already; close one", MAX_THREADS);
    AUTO_FREE char *digits = fs_random_name(8);
    struct thread *thread = *slot = xmalloc(sizeof(*thread));
    *thread = (struct thread){.id = is_stored ? xstrdup(id) : xasprintf(BOX_PREFIX "%s", digits),
                              .cwd = xstrdup(cwd),
                              .root = xstrdup(cwd),
                              .servers = TAKE(servers),
                              .is_stored = is_stored,
                              .is_silent = streq(request->method, "session/resume")};
    if (link_start(&thread->link, run_engine, &(struct start){request->server, thread}, false,
                   err) < 0) {
        thread_free(TAKE(*slot));
        return -1;
    }
    thread->reply = rpc_new_reply(request->id);
    return 0;
}

static int prompt(const struct request *request, struct error *err)
{
    cJSON *asked;
    if (content_read_prompt(json_get(request->params, "prompt"), &asked, err) < 0)
        return -1;
    thread_prompt(*request->thread, rpc_new_reply(request->id), asked);
    return 0;
}

static int set_mode(const struct request *request, struct error *err)
{
    bool is_option = streq(request->method, "session/set_config_option");
    const char *mode = json_get_string(request->params, is_option ? "value" : "modeId") ?: "";
    if (is_option && !json_is(request->params, "configId", "mode"))
        return error_set(err, "the only option is \"mode\"");
    if (!streq(mode, "code") && !streq(mode, "plan"))
        return error_set(err, "the modes are \"code\" and \"plan\"");
    thread_set_planning(*request->thread, streq(mode, "plan"));
    cJSON *result = cJSON_CreateObject();
    if (is_option)
        thread_add_options(*request->thread, result);
    succeed(request, result);
    return 0;
}

static int close_thread(const struct request *request, struct error *err)
{
    (void)err;
    end_thread(request->thread);
    succeed(request, cJSON_CreateObject());
    return 0;
}

static void refuse(const cJSON *id, int code, const char *message)
{
    thread_write(rpc_new_error(id, code, message, NULL));
}

static void dispatch(const struct request *request)
{
    static const struct {
        const char *name;
        int (*serve)(const struct request *request, struct error *err);
        bool needs_thread;
    } methods[] = {
        {"initialize", initialize},
        {"session/new", open_thread},
        {"session/load", open_thread},
        {"session/resume", open_thread},
        {"session/prompt", prompt, true},
        {"session/set_mode", set_mode, true},
        {"session/set_config_option", set_mode, true},
        {"session/close", close_thread, true},
    };
    AUTO_ERROR err = {0};
    size_t i = 0;
    while (i < ARRAY_LEN(methods) && !streq(methods[i].name, request->method))
        i++;
    if (i == ARRAY_LEN(methods))
        refuse(request->id, RPC_METHOD_NOT_FOUND, "there is no such method");
    else if (methods[i].needs_thread && !request->thread)
        refuse(request->id, THREAD_NOT_FOUND, "no such session is open");
    else if (methods[i].serve(request, &err) < 0)
        refuse(request->id, err.code ? RPC_INTERNAL_ERROR : RPC_INVALID_PARAMS, err.message);
}

static void handle_line(struct server *server, const struct buf *line)
{
    AUTO_JSON *message = NULL;
    AUTO_ERROR why = {0};
    if (rpc_parse(line->data, line->len, JSON_LOSSY, &message, &why) < 0) {
        refuse(NULL, RPC_PARSE_ERROR, why.message);
        return;
    }
    struct request request = {server, json_get_string(message, "method"), json_get(message, "id"),
                              json_get(message, "params")};
    bool has_id = cJSON_IsString(request.id) || cJSON_IsNumber(request.id);
    bool is_response =
        !request.method && (json_get(message, "result") || json_get(message, "error"));
    for (struct thread **slot = server->threads; slot < server->threads + MAX_THREADS; slot++)
        if (*slot && is_response)
            thread_take_response(*slot, message);
        else if (*slot && json_is(request.params, "sessionId", (*slot)->id))
            request.thread = slot;
    if (is_response)
        return;
    if (!request.method || !json_is(message, "jsonrpc", "2.0") || (request.id && !has_id))
        refuse(has_id ? request.id : NULL, RPC_INVALID_REQUEST, "this is no JSON-RPC 2.0 request");
    else if (has_id)
        dispatch(&request);
    else if (streq(request.method, "session/cancel") && request.thread)
        thread_cancel(*request.thread);
}

static bool read_client(struct server *server, struct link_lines *input)
{
    AUTO_BUF line = {0};
    bool goes_on = link_read(STDIN_FILENO, input);
    for (enum link_line got; (got = link_take(input, MAX_MESSAGE, &line));)
        if (got == LINK_LONG_LINE)
            refuse(NULL, RPC_INVALID_REQUEST, "the message is longer than 16 MiB");
        else if (strspn(buf_str(&line), " \t\r") < line.len)
            handle_line(server, &line);
    return goes_on;
}

int server_run(server_engine *engine, const void *context, struct error *err)
{
    struct server server = {engine, context};
    struct link_lines input = {0};
    int status = 0;
    for (bool goes_on = true; goes_on;) {
        struct pollfd watched[MAX_THREADS + 1] = {[MAX_THREADS] = {STDIN_FILENO, POLLIN}};
        for (size_t i = 0; i < MAX_THREADS; i++)
            watched[i] =
                (struct pollfd){server.threads[i] ? server.threads[i]->link.events : -1, POLLIN};
        if (poll(watched, ARRAY_LEN(watched), -1) < 0 && errno != EINTR) {
            status = error_sys(err, "cannot wait for the client");
            break;
        }
        for (size_t i = 0; i < MAX_THREADS; i++)
            if (watched[i].revents && !thread_read(server.threads[i]))
                thread_free(TAKE(server.threads[i]));
        goes_on = !watched[MAX_THREADS].revents || read_client(&server, &input);
    }
    for (size_t i = 0; i < MAX_THREADS; i++)
        if (server.threads[i])
            end_thread(&server.threads[i]);
    buf_free(&input.text);
    return status;
}
