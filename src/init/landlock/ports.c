#include "init/landlock/ports.h"

#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/text.h"
#include "common/base/thread.h"
#include "common/wire/mark.h"
#include "common/wire/ports.h"
#include "init/landlock/call.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/epoll.h>

enum { FIRST_SWEEP = 128, DNS_PORT = 53, MOST_CALLERS = 1 << 16, MESSAGE_MAX = 64 };

static const struct in6_addr LOOPBACK = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};

socklen_t ports_length(int family)
{
    return family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

static struct ports_place place_of(const union ports_address *name)
{
    if (name->any.sa_family == AF_INET6)
        return (struct ports_place){name->v6.sin6_addr, ntohs(name->v6.sin6_port)};
    struct ports_place place = {LOOPBACK, ntohs(name->v4.sin_port)};
    memcpy(&place.address.s6_addr[12], &name->v4.sin_addr, sizeof(name->v4.sin_addr));
    return place;
}

static union ports_address name_of(int family, struct ports_place place)
{
    in_port_t port = htons((uint16_t)place.port);
    if (family == AF_INET6)
        return (union ports_address){.v6 = {AF_INET6, port, .sin6_addr = place.address}};
    union ports_address name = {.v4 = {AF_INET, port}};
    memcpy(&name.v4.sin_addr, &place.address.s6_addr[12], sizeof(name.v4.sin_addr));
    return name;
}

static bool is_ipv4(const struct ports_place *place)
{
    return IN6_IS_ADDR_V4MAPPED(&place->address);
}

static bool is_wildcard(const struct ports_place *place)
{
    return is_ipv4(place) ? !memcmp(&place->address.s6_addr[12], &(uint32_t){0}, sizeof(uint32_t))
                          : IN6_IS_ADDR_UNSPECIFIED(&place->address);
}

static bool is_loopback(const struct ports_place *place)
{
    return is_ipv4(place) ? place->address.s6_addr[12] == IN_LOOPBACKNET
                          : IN6_IS_ADDR_LOOPBACK(&place->address);
}

static struct ports_place loopback_like(const struct ports_place *place, int port)
{
    return (struct ports_place){is_ipv4(place) ? LOOPBACK : in6addr_loopback, port};
}

static struct ports_place real_place(int fd)
{
    union ports_address name = {0};
    getsockname(fd, &name.any, &(socklen_t){sizeof(name)});
    return place_of(&name);
}

static bool has_option(int fd, int level, int option)
{
    int value = 0;
    return getsockopt(fd, level, option, &value, &(socklen_t){sizeof(value)}) == 0 && value;
}

/* The kernel takes a socket out of an epoll instance when its last descriptor is closed, and
 * reports a hang-up once it has been shut down. Either frees its port for the host. */
static bool is_listening(const struct ports_socket *socket)
{
    if (socket->watch < 0 || epoll_wait(socket->watch, &(struct epoll_event){0}, 1, 0) != 0)
        return false;
    AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", socket->watch);
    AUTO_FREE char *info = kernel_read(AT_FDCWD, path);
    return info && strstr(info, "\ntfd:");
}

struct ports_socket *ports_find(const struct ports *ports, ino_t inode)
{
    FOR_EACH(socket, ports->sockets, ports->count)
        if (socket->inode == inode)
            return socket;
    return NULL;
}

void ports_remove(struct ports *ports, struct ports_socket *socket)
{
    fd_close(&socket->fd);
    fd_close(&socket->watch);
    *socket = ports->sockets[--ports->count];
}

static void list_open_files(uint64_t mark, struct table *open)
{
    AUTO_STRV pids = {0};
    mark_list(mark, &pids);
    FOR_EACH(pid, pids.items, pids.len) {
        AUTO_FREE char *path = xasprintf("/proc/%s/fd", *pid);
        AUTO_FD folder = openat(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        AUTO_STRV fds = {0};
        fs_list(folder, "", &fds, NULL);
        FOR_EACH(fd, fds.items, fds.len) {
            AUTO_FREE char *file = fs_read_link(folder, *fd);
            table_put(open, file ? file : "", NULL);
        }
    }
}

/* Init is not told when a command closes a socket. */
static void sweep(struct broker *broker)
{
    struct ports *ports = &broker->ports;
    AUTO_TABLE open = {0};
    list_open_files(broker->setup->landlock.mark, &open);
    for (size_t i = ports->count; i-- > 0;) {
        struct ports_socket *socket = &ports->sockets[i];
        AUTO_FREE char *file = xasprintf("socket:[%ju]", (uintmax_t)socket->inode);
        if (!table_has(&open, file) && !is_listening(socket))
            ports_remove(ports, socket);
    }
    ports->next_sweep = 2 * ports->count;
}

int ports_add(struct broker *broker, int family, int type, struct ports_socket **out)
{
    struct ports *ports = &broker->ports;
    if (ports->count >= FIRST_SWEEP && ports->count >= ports->next_sweep)
        sweep(broker);
    AUTO_FD fd = socket(family, type | SOCK_CLOEXEC, 0);
    struct stat st;
    /* It takes a privilege to undo this. */
    if (fd < 0 || fstat(fd, &st) < 0 ||
        ((family == AF_INET || family == AF_INET6) &&
         setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")) < 0))
        return -errno;
    *out = PUSH(ports->sockets, ports->count);
    **out = (struct ports_socket){st.st_ino, family, fd_take(&fd), -1};
    return 0;
}

/* Whether a connection to `place` would come to the socket, ports aside. */
static bool serves(const struct ports_socket *socket, const struct ports_place *place)
{
    struct ports_place own = place_of(&socket->name);
    if (!is_wildcard(&own))
        return IN6_ARE_ADDR_EQUAL(&own.address, &place->address);
    return (is_loopback(place) || is_wildcard(place)) &&
           (is_ipv4(place) ? is_ipv4(&own) || socket->takes_ipv4 : !is_ipv4(&own));
}

static bool is_taken(const struct ports *ports, const struct ports_socket *socket)
{
    struct ports_place place = place_of(&socket->name);
    if (has_option(socket->fd, SOL_SOCKET, SO_REUSEPORT))
        return false;
    FOR_EACH(other, ports->sockets, ports->count) {
        struct ports_place theirs = place_of(&other->name);
        if (other->family != AF_UNIX && theirs.port == place.port &&
            (serves(other, &place) || serves(socket, &theirs)) && is_listening(other))
            return true;
    }
    return false;
}

int ports_bind(struct ports *ports, struct ports_socket *socket, const union ports_address *name)
{
    struct ports_place place = place_of(name), real = {place.address};
    if (socket->name_len)
        return -EINVAL;
    if (socket->is_proxys)
        real = loopback_like(&place, 0);
    else if (!is_loopback(&place) && !is_wildcard(&place))
        return -EADDRNOTAVAIL;
    socket->name = name_of(socket->family, place);
    socket->takes_ipv4 =
        socket->family == AF_INET6 && !has_option(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY);
    if (place.port && is_taken(ports, socket))
        return -EADDRINUSE;
    union ports_address chosen = name_of(socket->family, real);
    if (bind(socket->fd, &chosen.any, ports_length(socket->family)) < 0)
        return -errno;
    place.port = place.port ? place.port : real_place(socket->fd).port;
    socket->name = name_of(socket->family, place);
    socket->name_len = ports_length(socket->family);
    return 0;
}

int ports_listen(struct ports *ports, struct ports_socket *socket, int backlog)
{
    bool is_tcp = socket->family != AF_UNIX;
    int result = is_tcp && !socket->name_len
                     ? ports_bind(ports, socket, &(union ports_address){.any = {socket->family}})
                     : 0;
    if (result < 0 || (is_tcp && is_taken(ports, socket)))
        return result < 0 ? result : -EADDRINUSE;
    AUTO_FD watch = epoll_create1(EPOLL_CLOEXEC);
    if (watch < 0 || listen(socket->fd, backlog) < 0 ||
        epoll_ctl(watch, EPOLL_CTL_ADD, socket->fd, &(struct epoll_event){0}) < 0)
        return -errno;
    socket->real_port = is_tcp ? real_place(socket->fd).port : 0;
    socket->watch = fd_take(&watch);
    fd_close(&socket->fd);
    return 0;
}

/* An accepted socket tells its real port, which a program may then pass on. */
static const struct ports_socket *find_listener(const struct ports *ports,
                                                const struct ports_place *place)
{
    for (int real = 0; real < 2; real++)
        FOR_EACH(socket, ports->sockets, ports->count)
            if (socket->real_port &&
                place->port == (real ? socket->real_port : place_of(&socket->name).port) &&
                serves(socket, place) && is_listening(socket))
                return socket;
    return NULL;
}

static char *caller_key(const struct ports_place *from)
{
    char address[INET6_ADDRSTRLEN];
    return xasprintf("%s %d", inet_ntop(AF_INET6, &from->address, address, sizeof(address)),
                     from->port);
}

/* Any user of the machine can reach cordon-net's real ports, and the relay there adds keys. */
static int announce(struct ports *ports, const struct ports_socket *socket, struct ports_place to)
{
    union ports_address name = name_of(socket->family, loopback_like(&to, 0));
    if (!socket->name_len && bind(socket->fd, &name.any, ports_length(socket->family)) < 0)
        return -errno;
    struct ports_place from = real_place(socket->fd);
    if (is_wildcard(&from))
        from = loopback_like(&to, from.port);
    if (ports->callers.len > MOST_CALLERS) {
        table_free(&ports->callers);
        ports->callers = (struct table){0};
    }
    AUTO_FREE char *key = caller_key(&from);
    table_put(&ports->callers, key, ports);
    return 0;
}

int ports_route(struct ports *ports, struct ports_socket *socket, union ports_address *address)
{
    struct ports_place place = place_of(address);
    if (is_wildcard(&place))
        place = loopback_like(&place, place.port);
    const struct ports_socket *listener = find_listener(ports, &place);
    /* Commands read the host's resolv.conf, and whichever server that names is cordon-net. */
    if (!listener && place.port == DNS_PORT)
        listener = find_listener(ports, &(struct ports_place){LOOPBACK, DNS_PORT});
    if (!listener)
        return is_loopback(&place) && place.port != DNS_PORT ? -ECONNREFUSED : -ENETUNREACH;
    struct ports_place own = place_of(&listener->name);
    if (listener->is_proxys)
        place = loopback_like(&own, 0);
    else if (!is_wildcard(&own) || !is_loopback(&place))
        place = is_wildcard(&own) ? loopback_like(&own, 0) : own;
    place.port = listener->real_port;
    *address = name_of(socket->family, place);
    return listener->is_proxys ? announce(ports, socket, place) : 0;
}

static int vouch(struct ports *ports, const struct ports_place *from)
{
    AUTO_FREE char *key = caller_key(from);
    struct table_slot *slot = table_find(&ports->callers, key, strlen(key));
    return slot && TAKE(slot->value) ? 0 : -EACCES;
}

static int make_for_proxy(struct broker *broker, enum ports_request request,
                          const struct ports_place *place, int *fd)
{
    struct ports *ports = &broker->ports;
    struct ports_socket *socket = NULL;
    int family = is_ipv4(place) ? AF_INET : AF_INET6;
    union ports_address name = name_of(family, *place);
    int result = ports_add(broker, family, SOCK_STREAM | SOCK_NONBLOCK, &socket);
    if (result < 0 || !socket)
        return result;
    *fd = fcntl(socket->fd, F_DUPFD_CLOEXEC, 0);
    socket->is_proxys = true;
    if (request == PORTS_LISTEN)
        result = ports_bind(ports, socket, &name) ?: ports_listen(ports, socket, SOMAXCONN);
    else
        result = ports_route(ports, socket, &name)
                     ?: (int)call_result(connect(*fd, &name.any, ports_length(family)));
    if (socket->watch < 0)
        ports_remove(ports, socket);
    return result == -EINPROGRESS ? 0 : result;
}

struct service {
    struct broker *broker;
    int channel;
};

static void serve_proxy(void *context)
{
    AUTO_FREE struct service *service = context;
    struct broker *broker = service->broker;
    AUTO_FD channel = service->channel;
    AUTO_MESSAGE message = {0};
    while (channel_receive(channel, MESSAGE_MAX, 0, &message) == 0) {
        enum ports_request request = channel_get_number(&message, PORTS_VOUCH);
        struct ports_place place = {.port = (int)channel_get_number(&message, UINT16_MAX)};
        channel_get_struct(&message, &place.address, sizeof(place.address));
        if (!channel_is_whole(&message))
            break;
        AUTO_FD fd = -1;
        pthread_mutex_lock(&broker->lock);
        int result = request == PORTS_VOUCH ? vouch(&broker->ports, &place)
                                            : make_for_proxy(broker, request, &place, &fd);
        pthread_mutex_unlock(&broker->lock);
        AUTO_BUF body = {0};
        channel_put_number(&body, (uint64_t)-result);
        channel_send(channel, CHANNEL_DONE, &body, &fd, !result && fd >= 0, 0);
    }
}

int ports_open_channel(struct broker *broker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    struct service *service = xmalloc(sizeof(*service));
    *service = (struct service){broker, ends[0]};
    if (thread_start(serve_proxy, service) < 0) {
        free(service);
        fd_close(&ends[0]);
        fd_close(&ends[1]);
    }
    return ends[1];
}
