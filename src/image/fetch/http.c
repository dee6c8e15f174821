#include "image/fetch/http.h"

#include "common/base/interrupt.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/netrules/curl_route.h"
#include "common/netrules/proxies.h"
#include "common/netrules/rule.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <strings.h>

enum {
    TRIES = 5,
    FIRST_PAUSE_MS = 250,
    LONGEST_PAUSE_S = 60,
    REDIRECTS_MAX = 10,
    CONNECT_TIMEOUT_S = 30,
    STALL_S = 60,
    SAID_MAX = 64 << 10,
    BUFFER_BYTES = 256 << 10,
};

struct http {
    CURL *easy;
    struct net_proxies proxies;
    bool has_reached; /* any server, so that a failure to connect may pass */
};

struct transfer {
    struct http *http;
    const struct http_request *request;
    struct http_reply *reply;
    struct error *err;
    bool is_home;    /* at the origin of the request's own URL */
    uint64_t offset; /* in the body of this try */
    bool is_final;   /* another try would fail as well */
};

int http_open(struct http **out, struct error *err)
{
    struct http *http = *out = xcalloc(1, sizeof(*http));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(http->easy = curl_easy_init()))
        return error_set(err, "cannot start libcurl");
    return net_proxies_load(&http->proxies, err);
}

void http_close(struct http *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->easy);
    net_proxies_free(&http->proxies);
    free(http);
}

void http_reply_free(struct http_reply *reply)
{
    free(reply->challenge);
    free(reply->digest);
    buf_free(&reply->said);
    *reply = (struct http_reply){0};
}

bool http_is_loopback(const struct url *url)
{
    struct in6_addr address;
    if (!policy_parse_address(url->host, &address))
        return streq(url->host, "localhost");
    return streq(url->host, "::1") || text_after(url->host, "127.");
}

bool http_may_lead(const struct url *from, const struct url *to)
{
    return url_is_http(to) &&
           (http_is_loopback(to) ? http_is_loopback(from) : streq(to->scheme, "https"));
}

static void keep_header(const char *line, const char *name, char **value)
{
    if (*value || strncasecmp(line, name, strlen(name)) != 0)
        return;
    line += strlen(name);
    line += strspn(line, " \t");
    *value = xstrndup(line, strcspn(line, "\r\n"));
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    AUTO_FREE char *line = xstrndup(bytes, size * count);
    if (transfer->is_home) {
        keep_header(line, "WWW-Authenticate:", &transfer->reply->challenge);
        keep_header(line, "Docker-Content-Digest:", &transfer->reply->digest);
    }
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t len = size * count;
    long status = 0;
    curl_easy_getinfo(transfer->http->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206) {
        buf_add(&transfer->reply->said, bytes, len);
        return transfer->reply->said.len > SAID_MAX ? 0 : len;
    }
    /* A server may ignore the range, and start again. */
    uint64_t known = status == 200 ? transfer->reply->taken - transfer->offset : 0;
    size_t skipped = known < len ? (size_t)known : len;
    transfer->offset += len;
    transfer->reply->taken += len - skipped;
    transfer->is_final = transfer->request->take(transfer->request->context, bytes + skipped,
                                                 len - skipped, transfer->err) < 0;
    return transfer->is_final ? 0 : len;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)context, (void)a, (void)b, (void)c, (void)d;
    return interrupt_seen(interrupt_fd());
}

static void configure(struct transfer *transfer, const char *address, const struct url *url)
{
    CURL *easy = transfer->http->easy;
    curl_easy_reset(easy);
    net_curl_route(easy, http_is_loopback(url) ? NULL
                                               : net_proxies_choose(&transfer->http->proxies,
                                                                    url->host, url->port, false));
    curl_easy_setopt(easy, CURLOPT_URL, address);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    if (transfer->request->form && transfer->is_home)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, transfer->request->form);
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    AUTO_FREE char *line = value ? xasprintf("%s: %s", name, value) : NULL;
    if (line && !(*headers = curl_slist_append(*headers, line)))
        alloc_exhausted();
}

static int explain(struct transfer *transfer, const struct url *url, CURLcode code,
                   const char *cause)
{
    if (transfer->is_final)
        return -1;
    if (code == CURLE_ABORTED_BY_CALLBACK) {
        transfer->is_final = true;
        return error_code(transfer->err, EINTR, "interrupted");
    }
    transfer->is_final = !transfer->http->has_reached || code == CURLE_PEER_FAILED_VERIFICATION;
    AUTO_FREE char *server = url_authority(url);
    error_code(transfer->err, code == CURLE_SSL_CONNECT_ERROR ? EPROTO : 0, "%s: %s", server,
               *cause ? cause : curl_easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        error_hint(transfer->err, "name the certificate of its authority in SSL_CERT_FILE");
    return -1;
}

static int perform(struct transfer *transfer, const char *address, const struct url *url)
{
    CURL *easy = transfer->http->easy;
    struct curl_slist *headers = NULL;
    AUTO_FREE char *range = xasprintf("bytes=%" PRIu64 "-", transfer->reply->taken);
    char cause[CURL_ERROR_SIZE] = "";
    add_header(&headers, "Accept", transfer->request->accept);
    add_header(&headers, "Authorization",
               transfer->is_home ? transfer->request->authorization : NULL);
    add_header(&headers, "Range", transfer->reply->taken ? range : NULL);
    configure(transfer, address, url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, cause);
    transfer->offset = 0;
    buf_truncate(&transfer->reply->said, 0);
    CURLcode code = curl_easy_perform(easy);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, NULL);
    curl_slist_free_all(headers);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
    transfer->http->has_reached |=
        transfer->reply->status != 0 || code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR;
    return code == CURLE_OK || transfer->reply->said.len > SAID_MAX
               ? 0
               : explain(transfer, url, code, cause);
}

/* libcurl could follow them, but which of its versions keep a header from whom is hard to tell. */
static int follow_redirects(struct transfer *transfer, const struct url *home)
{
    AUTO_FREE char *origin = url_origin(home);
    AUTO_FREE char *address = xstrdup(transfer->request->url);
    for (int hops = 0; hops <= REDIRECTS_MAX; hops++) {
        AUTO_URL url = {0};
        if (!url_parse(address, &url) || !http_may_lead(home, &url)) {
            transfer->is_final = true;
            return error_set(transfer->err,
                             "%s redirects to %.*s, which is not a remote HTTPS server", origin,
                             (int)strcspn(address, "?"), address);
        }
        AUTO_FREE char *here = url_origin(&url);
        char *next = NULL;
        transfer->is_home = streq(here, origin);
        if (perform(transfer, address, &url) < 0)
            return -1;
        curl_easy_getinfo(transfer->http->easy, CURLINFO_REDIRECT_URL, &next);
        if (!next)
            return 0;
        free(address);
        address = xstrdup(next);
    }
    transfer->is_final = true;
    return error_set(transfer->err, "%s redirects more than %d times", origin, REDIRECTS_MAX);
}

static bool may_pass(long status)
{
    return status == 408 || status == 429 || (status >= 500 && status != 501);
}

int http_fetch(struct http *http, const struct http_request *request, struct http_reply *reply,
               struct error *err)
{
    AUTO_URL home = {0};
    AUTO_ERROR cause = {0};
    if (!url_parse(request->url, &home))
        return error_set(err, "%.200s is not a URL", request->url);
    struct transfer transfer = {http, request, reply, &cause};
    for (int failures = 0;;) {
        uint64_t before = reply->taken;
        http_reply_free(reply);
        reply->taken = before;
        int result = follow_redirects(&transfer, &home);
        curl_off_t asked = 0;
        curl_easy_getinfo(http->easy, CURLINFO_RETRY_AFTER, &asked);
        /* A poor line may break many times in a large layer. */
        failures = reply->taken - before > BUFFER_BYTES ? 1 : failures + 1;
        if (transfer.is_final || failures == TRIES || asked > LONGEST_PAUSE_S ||
            (result == 0 && !may_pass(reply->status)))
            return result < 0 ? error_move(err, &cause) : 0;
        if (result == 0)
            error_set(&cause, "%s answered with status %ld", home.host, reply->status);
        int pause = asked > 0 ? (int)asked * 1000 : FIRST_PAUSE_MS << 2 * (failures - 1);
        AUTO_FREE char *time = units_format_duration(pause);
        remark("%s; trying again in %s", cause.message, time);
        if (poll(&(struct pollfd){interrupt_fd(), POLLIN}, 1, pause) != 0)
            return error_code(err, EINTR, "interrupted");
    }
}
