#include "proxy/relay.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "proxy/dial.h"
#include "proxy/proxy.h"
#include "proxy/requests.h"
#include "proxy/rewrite.h"

#include <fnmatch.h>
#include <poll.h>
#include <strings.h>

/* A shorter secret could be part of an honest reply, and is a stand-in anyway. */
enum { SECRET_MIN = 8, PATH_SHOWN = 100, REDIRECTS_MAX = 5 };

struct exchange {
    struct net_connection *connection;
    const struct net_relay *relay;
    const struct net_head *request;
    struct net_body body;
    struct net_stream reply_head;
    char *header; /* this and the secret are copies of the relay's */
    char *secret;
    struct net_swap *swaps; /* the secrets, then the origin */
    size_t secret_swaps;
    size_t all_swaps;
    struct net_rewrite rewrite;
    struct url next; /* with a host: where the reply redirects to, so it is not passed on */
    int redirects;
    bool answered; /* the reply's head has gone to the client */
    bool chunked;
    bool last; /* the connection ends with this reply */
    int64_t stall_deadline;
};

static bool is_package_file(const char *target)
{
    static const char *const endings[] = {".whl", ".whl.metadata", ".tar.gz", ".tar.bz2",
                                          ".tgz", ".zip",          ".crate",  "/download"};
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?;"));
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (text_ends_with(path, endings[i]))
            return true;
    return false;
}

static bool only_reads(const struct net_head *request)
{
    return streq(request->method, "GET") || streq(request->method, "HEAD");
}

/* A mirror's login often opens a whole forge as well, and may publish. */
static bool deserves_key(const struct net_relay *relay, const struct net_head *request)
{
    return !relay->mirror ||
           (only_reads(request) &&
            (net_relay_covers(relay->mirror, request->target) || is_package_file(request->target)));
}

/* When npm before version 11 sends a download to the relay, it puts the registry's path in front of
 * one that has it already: BASE/BASE/NAME/-/FILE.tgz. */
static const char *without_doubled_base(const struct net_relay *relay, const char *target)
{
    if (!relay->mirror || !text_ends_with(target, ".tgz"))
        return target;
    size_t len = strlen(relay->mirror) - text_ends_with(relay->mirror, "/");
    bool is_doubled = strncmp(target, relay->mirror, len) == 0 &&
                      net_relay_covers(relay->mirror, target + len) &&
                      strstr(target + 2 * len + 1, "/-/");
    return is_doubled ? target + len : target;
}

static const char *below_base(const struct net_relay *relay, const char *target)
{
    return target + strlen(relay->url.path) - text_ends_with(relay->url.path, "/");
}

static char *route(const struct net_relay *relay, const char *target)
{
    const char *rest = below_base(relay, target);
    AUTO_FREE char *path = xstrndup(rest, strcspn(rest, "?"));
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, relay->routes)
        if (fnmatch(item->string, path, 0) == 0)
            return xasprintf("%.*s%s%s", (int)(rest - target), target, item->valuestring, rest);
    return xstrdup(without_doubled_base(relay, target));
}

static void add_header(struct curl_slist **list, const char *line)
{
    *list = curl_slist_append(*list, line);
    if (!*list)
        alloc_exhausted();
}

static bool names_field(const char *line, const char *name)
{
    return line && strncasecmp(line, name, strlen(name)) == 0 && line[strlen(name)] == ':';
}

static bool sets_field(const struct exchange *exchange, const char *name)
{
    const cJSON *line = NULL;
    cJSON_ArrayForEach(line, exchange->relay->headers)
        if (names_field(line->valuestring, name))
            return true;
    return names_field(exchange->header, name);
}

static void add_credentials(const struct exchange *exchange, struct curl_slist **list)
{
    const cJSON *line = NULL;
    cJSON_ArrayForEach(line, exchange->relay->headers)
        add_header(list, line->valuestring);
    if (exchange->header)
        add_header(list, exchange->header);
}

static struct curl_slist *request_headers(const struct exchange *exchange)
{
    /* The jail's own keys go too, so that it cannot upload to a stranger's account. Replies are
     * asked for unpacked, so that they can be searched for the key. */
    static const char *const dropped[] = {"Host",
                                          "Expect",
                                          "Content-Length",
                                          "Transfer-Encoding",
                                          "Authorization",
                                          "X-Api-Key",
                                          "Api-Key",
                                          "X-Goog-Api-Key",
                                          "Accept-Encoding",
                                          "Cookie",
                                          "X-Forwarded-Host",
                                          "X-HTTP-Method-Override",
                                          "X-HTTP-Method",
                                          "X-Method-Override",
                                          "X-Original-URL",
                                          "X-Rewrite-URL",
                                          NULL};
    const struct net_head *request = exchange->request;
    struct curl_slist *list = NULL;
    for (size_t i = 0; i < request->count; i++) {
        const struct net_field *field = &request->fields[i];
        if (net_field_stays(request, field->name, dropped) || sets_field(exchange, field->name))
            continue;
        AUTO_FREE char *line =
            xasprintf("%s%s%s", field->name, *field->value ? ": " : ";", field->value);
        add_header(&list, line);
    }
    /* A name with no value keeps libcurl from adding its own. */
    add_header(&list, "Expect:");
    if (!net_head_get(request, "Accept"))
        add_header(&list, "Accept:");
    add_header(&list, "Accept-Encoding: identity");
    if (!exchange->redirects && deserves_key(exchange->relay, request))
        add_credentials(exchange, &list);
    return list;
}

static size_t on_request_body(char *out, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    ssize_t got = net_body_read(&exchange->body, out, size * count);
    exchange->stall_deadline = clock_deadline(NET_STALL_MS);
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

/* How many of the swaps apply to a reply's body. A mirror's files must arrive byte for byte. */
static size_t swaps_for_body(const struct exchange *exchange, const struct net_head *reply)
{
    const char *encoding = net_head_get(reply, "Content-Encoding");
    const char *type = net_head_get(reply, "Content-Type");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return 0;
    if (exchange->relay->mirror && reply->status < 300 &&
        is_package_file(exchange->request->target))
        return 0;
    bool page = (type && (strcasestr(type, "json") || strcasestr(type, "html"))) ||
                text_ends_with(exchange->request->target, "/config.json");
    return page && exchange->relay->rewrite ? exchange->all_swaps : exchange->secret_swaps;
}

static int send_reply_head(struct exchange *exchange, const struct net_head *reply)
{
    static const char *const dropped[] = {"Content-Length", "Transfer-Encoding", "Set-Cookie",
                                          "Alt-Svc", NULL};
    AUTO_BUF head = {0};
    buf_printf(&head, "HTTP/1.1 %d %s\r\n", reply->status, reply->reason);
    for (size_t i = 0; i < reply->count; i++)
        if (!net_field_stays(reply, reply->fields[i].name, dropped))
            buf_printf(&head, "%s: %s\r\n", reply->fields[i].name, reply->fields[i].value);

    bool empty =
        streq(exchange->request->method, "HEAD") || reply->status == 204 || reply->status == 304;
    exchange->rewrite.count = empty ? 0 : swaps_for_body(exchange, reply);
    const char *length = net_head_get(reply, "Content-Length");
    bool sized = length && !exchange->rewrite.count && !net_head_get(reply, "Transfer-Encoding");
    exchange->chunked = !empty && !sized && !exchange->request->old;
    if (sized)
        buf_printf(&head, "Content-Length: %s\r\n", length);
    buf_printf(&head, "%s%s\r\n", exchange->chunked ? "Transfer-Encoding: chunked\r\n" : "",
               exchange->last ? "Connection: close\r\n" : "");

    AUTO_BUF out = {0};
    struct net_rewrite rewrite = {exchange->swaps, exchange->all_swaps};
    net_rewrite_add(&rewrite, head.data, head.len, true, &out);
    buf_free(&rewrite.held);
    exchange->answered = true;
    return net_send(exchange->connection->client.fd, out.data, out.len);
}

/* Never from HTTPS to plain HTTP. A redirect to the mirror itself goes back to the client. */
static bool takes_redirect(struct exchange *exchange, const struct net_head *reply)
{
    const struct url *own = &exchange->relay->url;
    const char *location = net_head_get(reply, "Location");
    AUTO_URL url = {0};
    if (!exchange->relay->follow || reply->status / 100 != 3 || !only_reads(exchange->request) ||
        exchange->body.chunked || exchange->body.sized || exchange->redirects == REDIRECTS_MAX ||
        !location || !url_parse(location, &url) ||
        !(streq(url.scheme, "https") || streq(url.scheme, own->scheme)) ||
        (streq(url.host, own->host) && url.port == own->port))
        return false;
    url_free(&exchange->next);
    exchange->next = url;
    url = (struct url){0};
    return true;
}

static size_t on_reply_line(char *line, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    size_t len = size * count;
    if (exchange->answered)
        return len;
    buf_add(&exchange->reply_head.pending, line, len);
    if (exchange->reply_head.pending.len > NET_HEAD_MAX)
        return 0;
    if (len > 2 || (*line != '\r' && *line != '\n'))
        return len;
    AUTO_HEAD reply = {0};
    if (net_head_read(&exchange->reply_head, NET_REPLY, 0, &reply, NULL) < 0)
        return 0;
    /* Failing the transfer spares reading the body. */
    if (takes_redirect(exchange, &reply))
        return 0;
    return reply.status < 200 || send_reply_head(exchange, &reply) == 0 ? len : 0;
}

static int send_reply_body(struct exchange *exchange, const char *bytes, size_t len, bool last)
{
    int client = exchange->connection->client.fd;
    AUTO_BUF out = {0};
    net_rewrite_add(&exchange->rewrite, bytes, len, last, &out);
    if (out.len && (exchange->chunked ? net_send_chunk : net_send)(client, out.data, out.len) < 0)
        return -1;
    return last && exchange->chunked ? net_send_chunk(client, "", 0) : 0;
}

static size_t on_reply_body(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    if (!exchange->answered || send_reply_body(exchange, bytes, size * count, false) < 0)
        return 0;
    exchange->stall_deadline = clock_deadline(NET_STALL_MS);
    return size * count;
}

/* A provider goes on generating, and charging, until it sees that the client has gone. */
static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    const struct exchange *exchange = context;
    struct pollfd client = {exchange->connection->client.fd, POLLRDHUP, 0};
    return poll(&client, 1, 0) > 0 || clock_left(exchange->stall_deadline) == 0;
}

static CURLcode transfer(struct exchange *exchange, CURL *curl, const struct url *server,
                         const char *target, const char *pin)
{
    const struct net_head *request = exchange->request;
    struct curl_slist *headers = request_headers(exchange), *pins = NULL;
    net_upstream_aim(&exchange->connection->server->upstream, curl, server, target);
    if (pin)
        add_header(&pins, pin);
    curl_easy_setopt(curl, CURLOPT_RESOLVE, pins);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (exchange->body.chunked || exchange->body.sized) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                         exchange->body.sized ? (curl_off_t)exchange->body.left : (curl_off_t)-1);
    }
    if (streq(request->method, "HEAD"))
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_request_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_reply_line);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    exchange->stall_deadline = clock_deadline(NET_STALL_MS);
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    curl_slist_free_all(pins);
    return code;
}

static CURLcode transfer_and_follow(struct exchange *exchange, CURL *curl)
{
    struct net_server *server = exchange->connection->server;
    AUTO_FREE char *target = route(exchange->relay, exchange->request->target);
    CURLcode code = transfer(exchange, curl, &exchange->relay->url, target, NULL);
    while (exchange->next.host) {
        AUTO_URL url = exchange->next;
        AUTO_BUF pin = {0};
        exchange->next = (struct url){0};
        exchange->redirects++;
        const struct net_target next = {"relay", url.host, url.port, streq(url.scheme, "http")};
        if (net_check_redirect(server, &next, &pin, NULL) < 0)
            return CURLE_COULDNT_CONNECT;
        net_log_add(server->log, &(struct net_decision){"relay", url.host, url.port});
        code = transfer(exchange, curl, &url, url.path, pin.data);
    }
    return code;
}

static struct net_decision decision_on(const struct net_relay *relay)
{
    return (struct net_decision){"relay", relay->url.host, relay->url.port};
}

static void keep_out_of_replies(struct exchange *exchange, const char *secret)
{
    if (secret && strlen(secret) >= SECRET_MIN)
        *PUSH(exchange->swaps, exchange->all_swaps) =
            (struct net_swap){secret, exchange->relay->placeholder};
    exchange->secret_swaps = exchange->all_swaps;
}

/* Returns whether the connection can carry another request. */
static bool pass_on(struct exchange *exchange, CURL *curl)
{
    const struct net_relay *relay = exchange->relay;
    struct net_log *log = exchange->connection->server->log;
    AUTO_FREE char *origin = url_origin(&relay->url);
    AUTO_FREE char *far = xasprintf("%s/", origin);
    AUTO_FREE char *near = xasprintf("http://127.0.0.1:%d/", relay->port);
    keep_out_of_replies(exchange, exchange->secret);
    const cJSON *hidden = NULL;
    cJSON_ArrayForEach(hidden, relay->header_secrets)
        keep_out_of_replies(exchange, hidden->valuestring);
    if (relay->mirror)
        *PUSH(exchange->swaps, exchange->all_swaps) = (struct net_swap){far, near};
    exchange->rewrite.swaps = exchange->swaps;

    struct net_decision decision = decision_on(relay);
    net_log_add(log, &decision);
    CURLcode code = transfer_and_follow(exchange, curl);
    /* A reply that broke off gets no last chunk, so that the client knows. */
    bool whole = code == CURLE_OK && exchange->answered && !send_reply_body(exchange, "", 0, true);
    if (!exchange->answered) {
        decision.verdict = NET_FAILED;
        decision.reason = curl_easy_strerror(code);
        net_log_add(log, &decision);
        net_reply(exchange->connection->client.fd, 502, "cannot reach %s: %s", origin,
                  decision.reason);
    }
    free(exchange->swaps);
    buf_free(&exchange->rewrite.held);
    buf_free(&exchange->reply_head.pending);
    return whole && exchange->body.done && !exchange->last;
}

static char *objection(const struct net_relay *relay, const struct net_head *request)
{
    static const char *const methods[] = {"GET",   "HEAD",   "POST",   "PUT",
                                          "PATCH", "DELETE", "OPTIONS"};
    if (!net_relay_covers(relay->url.path, request->target))
        return xstrdup("the path is outside the relay's URL");
    bool is_known = false;
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        is_known |= streq(request->method, methods[i]);
    if (!is_known)
        return xstrdup("the relay does not pass that method on");
    const char *rest = below_base(relay, request->target);
    if (relay->mirror || net_request_is_inference(relay->inference, request->method, rest) ||
        net_request_is_listed(relay->requests, request->method, rest))
        return NULL;
    size_t len = strcspn(rest, "?");
    return xasprintf("%s %.*s is not inference, nor among the relay's \"requests\" in the policy",
                     request->method, (int)(len < PATH_SHOWN ? len : PATH_SHOWN), rest);
}

static bool serve_request(struct net_connection *connection, CURL *curl)
{
    AUTO_ERROR err = {0};
    AUTO_HEAD request = {0};
    if (net_await_request(connection, &request) < 0)
        return false;
    struct exchange exchange = {
        .connection = connection,
        .relay = connection->service->relay,
        .request = &request,
        .reply_head = {.fd = -1},
        .last = request.old || net_head_lists(&request, "Connection", "close"),
    };
    if (net_body_open(&request, &connection->client, &exchange.body, &err) < 0) {
        net_reply_unreadable(connection->client.fd, &err);
        return false;
    }
    struct net_decision refusal = decision_on(exchange.relay);
    AUTO_FREE char *reason = objection(exchange.relay, &request);
    refusal.reason = reason;
    refusal.final = true;
    if (refusal.reason) {
        net_refuse(connection->server, refusal, &err);
        net_reply(connection->client.fd, 403, "%s", err.message);
        return false;
    }
    struct net_relay *relay = connection->service->relay;
    pthread_mutex_lock(&relay->lock);
    AUTO_FREE char *header = xstrdup_or_null(relay->header);
    AUTO_FREE char *secret = xstrdup_or_null(relay->secret);
    pthread_mutex_unlock(&relay->lock);
    exchange.header = header;
    exchange.secret = secret;
    return net_body_invite(&request, connection->client.fd) == 0 && pass_on(&exchange, curl);
}

void net_serve_relay(struct net_connection *connection)
{
    /* The handle keeps its connection to the server from one request to the next. */
    AUTO_CURL *curl = net_curl_new();
    while (serve_request(connection, curl))
        continue;
}

void net_relay_set_key(struct net_relay *relay, const cJSON *message)
{
    pthread_mutex_lock(&relay->lock);
    free(relay->header);
    free(relay->secret);
    relay->header = xstrdup_or_null(json_get_string(message, "header"));
    relay->secret = xstrdup_or_null(json_get_string(message, "secret"));
    pthread_mutex_unlock(&relay->lock);
}
