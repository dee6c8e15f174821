#include "proxy/upstream.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/base/thread.h"
#include "common/netrules/rule.h"
#include "proxy/address.h"
#include "proxy/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TRUST_FILE_MAX = 16 << 20, BRIDGE_SIZE = 16 * 1024 };

/* libcurl takes one file, in place of its own. */
static int load_trust(const struct strv *files, char **out, struct error *err)
{
    AUTO_BUF bundle = {0};
#if LIBCURL_VERSION_NUM >= 0x075400
    AUTO_CURL *curl = net_curl_new();
    const char *own = NULL;
    if (curl_easy_getinfo(curl, CURLINFO_CAINFO, &own) == CURLE_OK && own)
        fs_read_file(AT_FDCWD, own, TRUST_FILE_MAX, &bundle, NULL);
#endif
    for (size_t i = 0; i < files->len; i++) {
        buf_add_char(&bundle, '\n');
        if (fs_read_file(AT_FDCWD, files->items[i], TRUST_FILE_MAX, &bundle, err) < 0)
            return -1;
    }
    AUTO_FD fd = memfd_create("trust", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, bundle.data, bundle.len) < 0)
        return error_sys(err, "cannot hold the certificates");
    *out = xasprintf("/proc/self/fd/%d", fd_take(&fd));
    return 0;
}

int net_upstream_load(struct net_upstream *upstream, const struct strv *trust, struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, "cannot start libcurl");
    if (net_proxies_load(&upstream->proxies, err) < 0)
        return -1;
    return trust->len ? load_trust(trust, &upstream->trust, err) : 0;
}

void net_upstream_add_files(struct strv *files)
{
    static const char *const variables[] = {"SSL_CERT_DIR", "OPENSSL_CONF", "OPENSSL_MODULES"};
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (text_env(variables[i]))
            strv_split(files, text_env(variables[i]), strlen(text_env(variables[i])), ':');
#if LIBCURL_VERSION_NUM >= 0x075400
    static const CURLINFO places[] = {CURLINFO_CAINFO, CURLINFO_CAPATH};
    AUTO_CURL *curl = net_curl_new();
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        const char *path = NULL;
        if (curl_easy_getinfo(curl, places[i], &path) == CURLE_OK && path)
            strv_add(files, path);
    }
#endif
}

const struct url *net_upstream_choose(const struct net_upstream *upstream, const char *host,
                                      int port, bool plain_http)
{
    return net_host_is_loopback(host)
               ? NULL
               : net_proxies_choose(&upstream->proxies, host, port, plain_http);
}

CURL *net_curl_new(void)
{
    CURL *curl = curl_easy_init();
    if (!curl)
        alloc_exhausted();
    return curl;
}

void net_curl_free(CURL **curl)
{
    curl_easy_cleanup(TAKE(*curl));
}

static void set_route(const struct net_upstream *upstream, CURL *curl, const struct url *proxy,
                      const char *url)
{
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)NET_DIAL_MS);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (upstream->trust) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, upstream->trust);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, upstream->trust);
    }
    if (text_env("SSL_CERT_DIR")) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, text_env("SSL_CERT_DIR"));
        curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, text_env("SSL_CERT_DIR"));
    }
    /* Empty strings keep libcurl from consulting the environment itself. */
    AUTO_FREE char *address = proxy ? policy_join_host(proxy->host, proxy->port) : NULL;
    AUTO_FREE char *via = proxy ? xasprintf("%s://%s", proxy->scheme, address) : xstrdup("");
    curl_easy_setopt(curl, CURLOPT_PROXY, via);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    if (proxy && proxy->login) {
        AUTO_FREE char *user = xstrndup(proxy->login, strcspn(proxy->login, ":"));
        curl_easy_setopt(curl, CURLOPT_PROXYUSERNAME, user);
        curl_easy_setopt(curl, CURLOPT_PROXYPASSWORD, proxy->login + strlen(user) + 1);
    }
}

void net_upstream_aim(const struct net_upstream *upstream, CURL *curl, const struct url *origin,
                      const char *path)
{
    AUTO_FREE char *start = url_origin(origin);
    AUTO_FREE char *url = xasprintf("%s%s", start, path);
    bool plain = streq(origin->scheme, "http");
    set_route(upstream, curl, net_upstream_choose(upstream, origin->host, origin->port, plain),
              url);
}

/* Joins a socket to a connection that only libcurl can speak on. */
struct bridge {
    CURL *curl;
    int far;
    int near;
};

struct bridge_flow {
    char bytes[BRIDGE_SIZE];
    size_t start;
    size_t end;
    bool ended;
};

/* Each of these two returns whether anything changed, and else leaves it to poll(). */
static bool bridge_up(struct bridge *bridge, struct bridge_flow *flow)
{
    size_t sent = 0;
    if (flow->start < flow->end) {
        CURLcode code =
            curl_easy_send(bridge->curl, flow->bytes + flow->start, flow->end - flow->start, &sent);
        flow->start += sent;
        flow->ended = code != CURLE_OK && code != CURLE_AGAIN;
        return code != CURLE_AGAIN;
    }
    ssize_t got = read(bridge->near, flow->bytes, sizeof(flow->bytes));
    if (got < 0 && errno == EAGAIN)
        return false;
    flow->start = 0;
    flow->end = got > 0 ? (size_t)got : 0;
    flow->ended = got <= 0;
    return true;
}

static bool bridge_down(struct bridge *bridge, struct bridge_flow *flow)
{
    if (flow->start < flow->end) {
        ssize_t sent =
            send(bridge->near, flow->bytes + flow->start, flow->end - flow->start, MSG_NOSIGNAL);
        flow->start += sent > 0 ? (size_t)sent : 0;
        flow->ended = sent < 0 && errno != EAGAIN;
        return sent > 0 || flow->ended;
    }
    flow->start = flow->end = 0;
    CURLcode code = curl_easy_recv(bridge->curl, flow->bytes, sizeof(flow->bytes), &flow->end);
    flow->ended = code != CURLE_AGAIN && flow->end == 0;
    return code != CURLE_AGAIN;
}

/* libcurl cannot close one direction alone, so the end of either ends both. */
static void run_bridge(void *context)
{
    AUTO_FREE struct bridge *bridge = context;
    struct bridge_flow up = {0}, down = {0};
    while (!up.ended && !down.ended) {
        bool moved = bridge_up(bridge, &up);
        if (bridge_down(bridge, &down) || moved)
            continue;
        struct pollfd waits[] = {
            up.start < up.end ? (struct pollfd){bridge->far, POLLOUT, 0}
                              : (struct pollfd){bridge->near, POLLIN, 0},
            down.start < down.end ? (struct pollfd){bridge->near, POLLOUT, 0}
                                  : (struct pollfd){bridge->far, POLLIN, 0},
        };
        poll(waits, ARRAY_LEN(waits), -1);
    }
    fd_close(&bridge->near);
    net_curl_free(&bridge->curl);
}

static int start_bridge(CURL **curl, int far, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot make a socket pair");
    AUTO_FD ours = ends[0];
    AUTO_FD near = ends[1];
    struct bridge *bridge = xmalloc(sizeof(*bridge));
    *bridge = (struct bridge){*curl, far, near};
    if (thread_start(run_bridge, bridge) < 0) {
        free(bridge);
        return error_sys(err, "cannot start a thread");
    }
    *curl = NULL;
    near = -1;
    return fd_take(&ours);
}

static int connect_only(CURL **curl, const struct url *proxy, struct error *err)
{
    curl_socket_t fd = CURL_SOCKET_BAD;
    long status = 0;
    curl_easy_setopt(*curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(*curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    CURLcode code = curl_easy_perform(*curl);
    curl_easy_getinfo(*curl, CURLINFO_HTTP_CONNECTCODE, &status);
    if (status >= 300)
        return error_set(err, "the proxy %s answered %ld", proxy->host, status);
    if (code == CURLE_OK)
        code = curl_easy_getinfo(*curl, CURLINFO_ACTIVESOCKET, &fd);
    if (code != CURLE_OK)
        return error_set(err, "the proxy %s: %s", proxy->host, curl_easy_strerror(code));
    if (streq(proxy->scheme, "https"))
        return start_bridge(curl, fd, err);
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? error_sys(err, "cannot keep the connection to the proxy") : copy;
}

int net_upstream_tunnel(const struct net_upstream *upstream, const struct url *proxy,
                        const char *host, int port, struct error *err)
{
    AUTO_CURL *curl = net_curl_new();
    AUTO_FREE char *authority = policy_join_host(host, port);
    AUTO_FREE char *url = xasprintf("http://%s", authority);
    set_route(upstream, curl, proxy, url);
    curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, (long)url_is_http(proxy));
    return connect_only(&curl, proxy, err);
}

int net_upstream_connect(const struct net_upstream *upstream, const struct url *proxy,
                         struct error *err)
{
    AUTO_CURL *curl = net_curl_new();
    AUTO_FREE char *url = url_origin(proxy);
    set_route(upstream, curl, NULL, url);
    return connect_only(&curl, proxy, err);
}
