#include "proxy/dial.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "proxy/address.h"
#include "proxy/indexes.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum { ADDRESSES_MAX = 16, NEXT_ATTEMPT_MS = 250, UNRESOLVED_MAX = 4096 };

struct addresses {
    struct in6_addr items[ADDRESSES_MAX];
    size_t count;
};

static int start_attempt(struct net_inside *inside, const struct in6_addr *address, int port)
{
    AUTO_FD fd = net_connect(inside, address, port);
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return fd_take(&fd);
}

/* An attempt that has not answered is joined by the next, so that a dead address costs little.
 * Returns the first to connect and sets `winner` to its index; or returns -1 and sets errno. */
static int race(struct net_inside *inside, const struct addresses *list, int port, size_t *winner)
{
    struct pollfd attempts[ADDRESSES_MAX];
    int64_t deadline = clock_deadline(NET_DIAL_MS);
    size_t started = 0, open = 0;
    int fd = -1, cause = ETIMEDOUT;
    while (fd < 0 && (open || started < list->count) && clock_left(deadline) > 0) {
        if (started < list->count) {
            int attempt = start_attempt(inside, &list->items[started], port);
            attempts[started++] = (struct pollfd){attempt, POLLOUT, 0};
            open += attempt >= 0;
            if (attempt < 0) {
                cause = started == 1 ? errno : cause;
                continue;
            }
        }
        poll(attempts, started, started < list->count ? NEXT_ATTEMPT_MS : clock_left(deadline));
        for (size_t i = 0; i < started && fd < 0; i++) {
            if (!attempts[i].revents)
                continue;
            getsockopt(attempts[i].fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof(cause)});
            *winner = i;
            fd = cause ? -1 : fd_take(&attempts[i].fd);
            fd_close(&attempts[i].fd);
            open--;
        }
    }
    for (size_t i = 0; i < started; i++)
        fd_close(&attempts[i].fd);
    errno = open ? ETIMEDOUT : cause;
    return fd;
}

static struct net_decision decision_on(const struct net_target *target)
{
    return (struct net_decision){.via = target->via, .host = target->host, .port = target->port};
}

/* Enters how a dial that was allowed went, and returns `fd`. */
static int conclude(struct net_server *server, const struct net_target *target, int fd,
                    const char *address, struct error *err)
{
    struct net_decision decision = decision_on(target);
    decision.verdict = fd < 0 ? NET_FAILED : NET_ALLOWED;
    decision.address = address;
    decision.reason = fd < 0 ? err->message : NULL;
    net_log_add(server->log, &decision);
    if (fd >= 0)
        return fd;
    AUTO_FREE char *shown = policy_join_host(target->host, target->port);
    err->code = 0;
    return error_wrap(err, "cannot reach %s", shown);
}

static int dial_any(struct net_server *server, struct net_inside *inside,
                    const struct net_target *target, const struct addresses *list,
                    struct error *err)
{
    size_t winner = 0;
    int fd = race(inside, list, target->port, &winner);
    if (fd < 0)
        error_set(err, "%s", strerror(errno));
    AUTO_FREE char *address = policy_format_address(&list->items[winner]);
    return conclude(server, target, fd, address, err);
}

static int look_up(const char *host, struct addresses *list, struct error *err)
{
    if (streq(host, "localhost")) {
        policy_parse_address("127.0.0.1", &list->items[list->count++]);
        list->items[list->count++] = in6addr_loopback;
        return 0;
    }
    struct addrinfo *found = NULL;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0)
        return error_set(err, "%s", gai_strerror(code));
    for (struct addrinfo *item = found; item && list->count < ADDRESSES_MAX; item = item->ai_next)
        list->count += net_address_of(item->ai_addr, &list->items[list->count]);
    freeaddrinfo(found);
    return list->count ? 0 : error_set(err, "it has no address");
}

/* Behind a proxy, the machine may know no outside name and take long to say so; once is enough. */
static void look_up_if_known(struct net_server *server, const char *host, struct addresses *list)
{
    pthread_mutex_lock(&server->lock);
    bool unknown = table_has(&server->unresolved, host);
    pthread_mutex_unlock(&server->lock);
    if (unknown || look_up(host, list, NULL) == 0)
        return;
    pthread_mutex_lock(&server->lock);
    if (server->unresolved.len < UNRESOLVED_MAX)
        table_put(&server->unresolved, host, NULL);
    pthread_mutex_unlock(&server->lock);
}

int net_refuse(struct net_server *server, struct net_decision decision, struct error *err)
{
    decision.verdict = NET_REFUSED;
    net_log_add(server->log, &decision);
    AUTO_FREE char *shown = policy_join_host(decision.host, decision.port);
    AUTO_FREE char *remedy = net_decision_remedy(&decision);
    error_code(err, EACCES, "refused %s: %s", shown,
               decision.reason ? decision.reason : "it is not on the allowlist");
    return remedy ? error_hint(err, "the user can allow it with --allow %s", remedy) : -1;
}

/* Drops the addresses that may not be dialled. It is a refusal if none is left, or with `all` if
 * any had to go. */
static int check_addresses(struct net_server *server, const struct net_target *target, bool all,
                           struct addresses *list, struct error *err)
{
    struct addresses kept = {0};
    const struct in6_addr *dropped = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const struct in6_addr *address = &list->items[i];
        bool own = net_scope_of(address) == NET_PUBLIC && net_address_is_own(address);
        if (net_allows_address(&server->allowlist, target->host, target->port, address, own))
            kept.items[kept.count++] = *address;
        else if (!dropped)
            dropped = address;
    }
    if (!dropped || (kept.count && !all)) {
        *list = kept;
        return 0;
    }
    enum net_scope scope = net_scope_of(dropped);
    AUTO_FREE char *address = policy_format_address(dropped);
    AUTO_FREE char *reason =
        xasprintf("%s is %s", address,
                  scope == NET_PUBLIC ? "an address of this machine" : net_scope_name(scope));
    struct net_decision decision = decision_on(target);
    decision.address = address;
    decision.reason = reason;
    return net_refuse(server, decision, err);
}

/* The proxy looks the name up again and chooses the address, so any local one counts against it. */
static int dial_through(struct net_server *server, struct net_target *target,
                        const struct url *proxy, struct error *err)
{
    struct addresses list = {0};
    look_up_if_known(server, target->host, &list);
    if (check_addresses(server, target, true, &list, err) < 0)
        return -1;
    target->proxy = target->plain_http && url_is_http(proxy) ? proxy : NULL;
    int fd = target->proxy
                 ? net_upstream_connect(&server->upstream, proxy, err)
                 : net_upstream_tunnel(&server->upstream, proxy, target->host, target->port, err);
    AUTO_FREE char *origin = url_origin(proxy);
    return conclude(server, target, fd, origin, err);
}

int net_dial(struct net_server *server, struct net_target *target, struct error *err)
{
    if (!net_allows_host(&server->allowlist, target->host, target->port) &&
        !net_allows_host(net_indexes_file_hosts(server->indexes), target->host, target->port))
        return net_refuse(server, decision_on(target), err);
    const struct url *proxy =
        net_upstream_choose(&server->upstream, target->host, target->port, target->plain_http);
    if (proxy)
        return dial_through(server, target, proxy, err);
    struct addresses list = {0};
    if (look_up(target->host, &list, err) < 0)
        return conclude(server, target, -1, NULL, err);
    if (check_addresses(server, target, false, &list, err) < 0)
        return -1;
    return dial_any(server, NULL, target, &list, err);
}

int net_check_redirect(struct net_server *server, const struct net_target *target, struct buf *pin,
                       struct error *err)
{
    struct addresses list = {0};
    if (net_upstream_choose(&server->upstream, target->host, target->port, target->plain_http)) {
        look_up_if_known(server, target->host, &list);
        return check_addresses(server, target, true, &list, err);
    }
    if (look_up(target->host, &list, err) < 0 ||
        check_addresses(server, target, false, &list, err) < 0)
        return -1;
    buf_printf(pin, "%s:%d:", target->host, target->port);
    for (size_t i = 0; i < list.count; i++) {
        AUTO_FREE char *address = policy_format_address(&list.items[i]);
        buf_printf(pin, strchr(address, ':') ? "%s[%s]" : "%s%s", i ? "," : "", address);
    }
    return 0;
}

int net_dial_loopback(struct net_server *server, struct net_inside *inside,
                      const struct net_target *target)
{
    AUTO_ERROR err = {0};
    struct addresses list = {0};
    if (look_up(target->host, &list, &err) < 0)
        return conclude(server, target, -1, NULL, &err);
    return dial_any(server, inside, target, &list, &err);
}
