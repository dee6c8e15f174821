#include "proxy/proxy.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "proxy/dial.h"
#include "proxy/http.h"
#include "proxy/tls_hello.h"

#include <errno.h>
#include <inttypes.h>

enum { BODY_PIECE = 16 * 1024, INTERIM_REPLIES_MAX = 16 };

struct tunnel {
    struct net_connection *connection;
    const struct net_target *target;
    int server;
};

static int pass_pending(struct net_stream *from, int to)
{
    int result = net_send(to, from->pending.data, from->pending.len);
    buf_free(&from->pending);
    return result;
}

static void refuse_hello(const struct tunnel *tunnel, const char *name)
{
    /* A fatal "access denied", which clients report better than a closed connection. */
    static const char alert[] = {21, 3, 3, 0, 2, 2, 49};
    AUTO_FREE char *reason =
        name ? xasprintf("the TLS server name is %s", name) : xstrdup("the TLS hello is malformed");
    const struct net_target *target = tunnel->target;
    net_refuse(tunnel->connection->server,
               (struct net_decision){target->via, target->host, target->port, .reason = reason,
                                     .final = true},
               NULL);
    net_send(tunnel->connection->client.fd, alert, sizeof(alert));
}

/* Lets the client's first bytes through unless they ask a shared server for another host. */
static bool check_hello(void *context)
{
    struct tunnel *tunnel = context;
    struct net_stream *client = &tunnel->connection->client;
    int64_t deadline = clock_deadline(NET_HEAD_MS);
    AUTO_FREE char *name = NULL;
    enum net_hello hello = NET_HELLO_SHORT;
    while ((hello = net_hello_parse(buf_str(&client->pending), client->pending.len,
                                    tunnel->target->port == 443, &name)) == NET_HELLO_SHORT) {
        ssize_t got = net_stream_fill(client, deadline);
        if (got <= 0)
            return got == 0 && client->pending.len == 0;
    }
    if (hello == NET_HELLO_MALFORMED || (name && !streq(name, tunnel->target->host))) {
        refuse_hello(tunnel, name);
        return false;
    }
    return pass_pending(client, tunnel->server) == 0;
}

/* The server may speak first, as in SSH, so the check waits until the client does. */
static void run_tunnel(struct net_connection *connection, const struct net_target *target,
                       int server)
{
    struct tunnel tunnel = {connection, target, server};
    struct net_pump pump = {connection->client.fd, server};
    if (connection->client.pending.len == 0) {
        pump.gate = check_hello;
        pump.context = &tunnel;
    } else if (!check_hello(&tunnel)) {
        return;
    }
    net_pump(&pump);
}

static int dial_or_explain(struct net_connection *connection, struct net_target *target)
{
    AUTO_ERROR err = {0};
    int fd = net_dial(connection->server, target, &err);
    if (fd < 0)
        net_reply(connection->client.fd, err.code == EACCES ? 403 : 502, "%s%s%s", err.message,
                  err.hint ? "; " : "", err.hint ? err.hint : "");
    return fd;
}

static void serve_connect(struct net_connection *connection, const struct net_head *request)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    struct net_target target = {.via = "connect"};
    AUTO_FREE char *host =
        policy_split_host(request->target, strlen(request->target), &target.port);
    if (!host || !target.port) {
        net_reply(connection->client.fd, 400, "bad request: CONNECT takes HOST:PORT");
        return;
    }
    target.host = host;
    AUTO_FD server = dial_or_explain(connection, &target);
    if (server >= 0 && net_send(connection->client.fd, established, strlen(established)) == 0)
        run_tunnel(connection, &target, server);
}

static void add_fields(struct buf *out, const struct net_head *head, const char *const *dropped)
{
    for (size_t i = 0; i < head->count; i++)
        if (!net_field_stays(head, head->fields[i].name, dropped))
            buf_printf(out, "%s: %s\r\n", head->fields[i].name, head->fields[i].value);
}

static bool is_websocket(const struct net_head *head)
{
    return net_head_lists(head, "Upgrade", "websocket");
}

static void end_head(struct buf *out, bool websocket)
{
    buf_add_str(out, websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                               : "Connection: close\r\n\r\n");
}

static int send_request(int server, const struct net_head *request, const struct net_body *body,
                        const struct url *url, const struct url *proxy)
{
    static const char *const dropped[] = {"Host", "Expect", "Content-Length", "Transfer-Encoding",
                                          NULL};
    AUTO_FREE char *authority = url_authority(url);
    AUTO_FREE char *origin = url_origin(url);
    AUTO_BUF out = {0};
    buf_printf(&out, "%s %s%s HTTP/1.%d\r\nHost: %s\r\n", request->method, proxy ? origin : "",
               *url->path ? url->path : "/", !request->old, authority);
    add_fields(&out, request, dropped);
    if (proxy && proxy->login) {
        AUTO_FREE char *login = url_encode_login(proxy->login);
        buf_printf(&out, "Proxy-Authorization: Basic %s\r\n", login);
    }
    if (body->chunked)
        buf_add_str(&out, "Transfer-Encoding: chunked\r\n");
    if (body->sized)
        buf_printf(&out, "Content-Length: %" PRIu64 "\r\n", body->left);
    end_head(&out, is_websocket(request));
    return net_send(server, out.data, out.len);
}

/* Fails only if the client does. A server that stops listening may still have answered. */
static int send_body(int server, struct net_body *body)
{
    char piece[BODY_PIECE];
    while (!body->done) {
        ssize_t got = net_body_read(body, piece, sizeof(piece));
        if (got < 0)
            return -1;
        if ((body->chunked ? net_send_chunk : net_send)(server, piece, (size_t)got) < 0)
            break;
    }
    return 0;
}

static int read_reply(struct net_stream *server, struct net_head *reply, struct error *err)
{
    for (int i = 0; i < INTERIM_REPLIES_MAX; i++) {
        if (net_head_read(server, NET_REPLY, clock_deadline(NET_STALL_MS), reply, err) < 0)
            return -1;
        if (reply->status >= 200 || reply->status == 101)
            return 0;
        net_head_free(reply);
    }
    return error_set(err, "it sent only interim replies");
}

static void pass_reply(struct net_connection *connection, const struct net_head *request,
                       struct net_stream *server)
{
    AUTO_ERROR err = {0};
    AUTO_HEAD reply = {0};
    if (read_reply(server, &reply, &err) < 0) {
        net_reply(connection->client.fd, 502, "bad reply from the server: %s", err.message);
        return;
    }
    bool upgraded = reply.status == 101 && is_websocket(request);
    AUTO_BUF out = {0};
    buf_printf(&out, "HTTP/1.%d %d %s\r\n", !reply.old, reply.status, reply.reason);
    add_fields(&out, &reply, NULL);
    end_head(&out, upgraded);
    if (net_send(connection->client.fd, out.data, out.len) < 0 ||
        pass_pending(server, connection->client.fd) < 0 ||
        (upgraded && pass_pending(&connection->client, server->fd) < 0))
        return;
    /* A second request would go unchecked, and the user's proxy would send it wherever it says. */
    struct net_pump pump = {connection->client.fd, server->fd};
    pump.mute_client = !upgraded;
    net_pump(&pump);
}

static void serve_plain(struct net_connection *connection, const struct net_head *request,
                        const char *location, const char *via)
{
    int client = connection->client.fd;
    AUTO_ERROR err = {0};
    AUTO_URL url = {0};
    struct net_body body;
    if (!url_parse(location, &url) || !streq(url.scheme, "http")) {
        net_reply(client, 400, "bad request: this proxy takes an http:// URL, or CONNECT");
        return;
    }
    if (net_body_open(request, &connection->client, &body, &err) < 0) {
        net_reply_unreadable(client, &err);
        return;
    }
    struct net_target target = {via, url.host, url.port, .plain_http = true};
    CLEANUP(net_stream_close) struct net_stream server = {dial_or_explain(connection, &target)};
    if (server.fd < 0)
        return;
    /* A proxy echoes TRACE, with the user's password for it. */
    if (target.proxy && strcasecmp(request->method, "TRACE") == 0)
        net_reply(client, 403, "TRACE is not passed on");
    else if (send_request(server.fd, request, &body, &url, target.proxy) < 0)
        net_reply(client, 502, "cannot send the request: %s", strerror(errno));
    else if (net_body_invite(request, client) < 0 || send_body(server.fd, &body) < 0)
        net_reply(client, 400, "bad request: the body is malformed or cut short");
    else
        pass_reply(connection, request, &server);
}

int net_await_request(struct net_connection *connection, struct net_head *request)
{
    AUTO_ERROR err = {0};
    net_connection_set_idle(connection, true);
    int result =
        net_head_read(&connection->client, NET_REQUEST, clock_deadline(NET_HEAD_MS), request, &err);
    net_connection_set_idle(connection, false);
    if (result < 0)
        net_reply_unreadable(connection->client.fd, &err);
    return result;
}

void net_serve_proxy(struct net_connection *connection)
{
    AUTO_HEAD request = {0};
    if (net_await_request(connection, &request) < 0)
        return;
    if (streq(request.method, "CONNECT"))
        serve_connect(connection, &request);
    else
        serve_plain(connection, &request, request.target, "http");
}

static void serve_direct_http(struct net_connection *connection)
{
    AUTO_HEAD request = {0};
    if (net_await_request(connection, &request) < 0)
        return;
    AUTO_FREE char *host = policy_join_host(connection->service->host, 0);
    AUTO_FREE char *location = xasprintf("http://%s%s", host, request.target);
    serve_plain(connection, &request, *request.target == '/' ? location : request.target, "direct");
}

void net_serve_direct(struct net_connection *connection)
{
    struct net_target target = {"direct", connection->service->host, connection->service->port};
    if (target.port == 80) {
        serve_direct_http(connection);
        return;
    }
    AUTO_ERROR err = {0};
    AUTO_FD server = net_dial(connection->server, &target, &err);
    if (server >= 0)
        run_tunnel(connection, &target, server);
}

static void serve_loopback(struct net_connection *connection, struct net_inside *inside,
                           const char *via)
{
    struct net_target target = {via, connection->service->host, connection->service->port};
    AUTO_FD server = net_dial_loopback(connection->server, inside, &target);
    struct net_pump pump = {connection->client.fd, server};
    if (server >= 0)
        net_pump(&pump);
}

void net_serve_forward(struct net_connection *connection)
{
    serve_loopback(connection, NULL, "forward");
}

void net_serve_publish(struct net_connection *connection)
{
    serve_loopback(connection, &connection->server->inside, "publish");
}
