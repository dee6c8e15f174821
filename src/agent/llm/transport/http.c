#include "agent/llm/transport/http.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/netrules/curl_route.h"
#include "common/netrules/proxies.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <strings.h>

enum { ERROR_BODY_MAX = 64 << 10, CONNECT_TIMEOUT_MS = 20000, POLL_MS = 100 };

struct llm_http {
    CURLM *multi; /* owns the idle connections */
    CURL *easy;
    struct net_proxies proxies;
    const struct url *proxy; /* one of those, or NULL */
};

struct transfer {
    CURL *easy;
    const struct llm_http_request *request;
    struct llm_http_response *response;
    int64_t deadline;
    bool has_retry_ms;
    bool stopped;
};

int llm_http_new(const struct llm_endpoint *endpoint, struct llm_http **out, struct error *err)
{
    struct llm_http *http = *out = xcalloc(1, sizeof(*http));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(http->multi = curl_multi_init()) ||
        !(http->easy = curl_easy_init()))
        alloc_exhausted();
    AUTO_URL url = {0};
    if (endpoint->loopback || !url_parse(endpoint->shown, &url))
        return 0;
    if (net_proxies_load(&http->proxies, err) < 0)
        return -1;
    http->proxy = net_proxies_choose(&http->proxies, url.host, url.port, !endpoint->tls);
    return 0;
}

void llm_http_free(struct llm_http *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->easy);
    curl_multi_cleanup(http->multi);
    curl_global_cleanup();
    net_proxies_free(&http->proxies);
    free(http);
}

void llm_http_response_free(struct llm_http_response *response)
{
    free(response->cause);
    free(response->location);
    buf_free(&response->body);
    *response = (struct llm_http_response){0};
}

static int64_t parse_delay(const char *text, double ms_per_unit)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0))
        return -1;
    return (int64_t)((value < 1e9 ? value : 1e9) * ms_per_unit);
}

static int64_t parse_retry_after(const char *text)
{
    int64_t ms = parse_delay(text, 1000);
    time_t date = ms < 0 ? curl_getdate(text, NULL) : -1;
    if (date < 0)
        return ms;
    ms = (int64_t)date * 1000 - clock_wall_ns() / 1000000;
    return ms > 0 ? ms : 0;
}

static size_t on_header(char *bytes, size_t size, size_t count, void *data)
{
    struct transfer *transfer = data;
    struct llm_http_response *response = transfer->response;
    AUTO_FREE char *name = xstrndup(bytes, size * count);
    name[strcspn(name, "\r\n")] = '\0';
    char *value = strchr(name, ':');
    if (!value)
        return size * count;
    *value++ = '\0';
    value += strspn(value, " \t");

    if (strcasecmp(name, "retry-after-ms") == 0 && parse_delay(value, 1) >= 0) {
        response->retry_after_ms = parse_delay(value, 1);
        transfer->has_retry_ms = true;
    } else if (strcasecmp(name, "retry-after") == 0 && !transfer->has_retry_ms) {
        response->retry_after_ms = parse_retry_after(value);
    } else if (strcasecmp(name, "x-should-retry") == 0) {
        response->should_retry = strcasecmp(value, "true") == 0;
    } else if (strcasecmp(name, "location") == 0 && !response->location) {
        response->location = xstrndup(value, strcspn(value, "?"));
    }
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *data)
{
    struct transfer *transfer = data;
    struct llm_http_response *response = transfer->response;
    size_t len = size * count;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &response->status);

    int64_t timeout = transfer->request->idle_timeout_ms;
    if (response->status / 100 == 2)
        timeout = transfer->request->receive(transfer->request->data, bytes, len);
    else if (response->body.len < ERROR_BODY_MAX)
        buf_add(&response->body, bytes, len);
    else
        timeout = 0;
    transfer->deadline = clock_deadline(timeout);
    transfer->stopped = timeout == 0;
    return transfer->stopped ? 0 : len;
}

static int on_socket(void *data, curl_socket_t socket, curlsocktype purpose)
{
    (void)data;
    (void)purpose;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

static void configure(struct transfer *transfer, struct curl_slist *headers, char *cause)
{
    CURL *easy = transfer->easy;
    const struct llm_http_request *request = transfer->request;
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, cause);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body->data);
    }
}

static enum llm_http_end end_of(CURLcode code)
{
    switch (code) {
    case CURLE_OK:
        return LLM_HTTP_DONE;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
        return LLM_HTTP_UNREACHABLE;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return LLM_HTTP_UNUSABLE;
    default:
        return LLM_HTTP_BROKEN;
    }
}

static enum llm_http_end run(CURLM *multi, struct transfer *transfer)
{
    const struct llm_http_request *request = transfer->request;
    for (;;) {
        if (request->cancelled && request->cancelled(request->data))
            return LLM_HTTP_CANCELLED;
        int count = 0;
        if (curl_multi_perform(multi, &count) != CURLM_OK)
            return LLM_HTTP_BROKEN;
        const CURLMsg *message = curl_multi_info_read(multi, &count);
        if (message)
            return transfer->stopped ? LLM_HTTP_STOPPED : end_of(message->data.result);
        int left = clock_left(transfer->deadline);
        if (left == 0)
            return LLM_HTTP_STALLED;
        curl_multi_poll(multi, NULL, 0, left > 0 && left < POLL_MS ? left : POLL_MS, NULL);
    }
}

static struct curl_slist *add_header(struct curl_slist *list, const char *header)
{
    list = curl_slist_append(list, header);
    if (!list)
        alloc_exhausted();
    return list;
}

void llm_http_send(struct llm_http *http, const struct llm_http_request *request,
                   struct llm_http_response *response)
{
    *response = (struct llm_http_response){.retry_after_ms = -1, .should_retry = -1};
    struct transfer transfer = {
        .easy = http->easy,
        .request = request,
        .response = response,
        .deadline = clock_deadline(request->idle_timeout_ms),
    };
    /* Otherwise libcurl waits for "100 Continue" before it sends a large body. */
    struct curl_slist *headers = add_header(NULL, "Expect:");
    if (request->body)
        headers = add_header(headers, "Content-Type: application/json");
    for (size_t i = 0; i < request->headers->len; i++)
        headers = add_header(headers, request->headers->items[i]);

    char cause[CURL_ERROR_SIZE] = "";
    net_curl_route(http->easy, http->proxy);
    configure(&transfer, headers, cause);
    if (curl_multi_add_handle(http->multi, http->easy) != CURLM_OK)
        alloc_exhausted();
    response->end = run(http->multi, &transfer);
    curl_easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &response->status);
    curl_multi_remove_handle(http->multi, http->easy);
    curl_easy_reset(http->easy);
    curl_slist_free_all(headers);
    response->cause = cause[0] ? xstrdup(cause) : NULL;
}
