#include "proxy/inside.h"

#include "common/base/fd.h"
#include "common/wire/channel.h"
#include "common/wire/ports.h"
#include "proxy/address.h"
#include "proxy/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MESSAGE_MAX = 16 };

static void send_answer(int channel, int code, int fd)
{
    AUTO_BUF body = {0};
    channel_put_number(&body, (uint64_t)code);
    channel_send(channel, CHANNEL_DONE, &body, &fd, fd >= 0, 0);
}

static int receive_answer(int channel, int *fd)
{
    AUTO_MESSAGE answer = {0};
    if (channel_receive(channel, MESSAGE_MAX, 0, &answer) < 0)
        return -1;
    int code = (int)channel_get_number(&answer, INT_MAX);
    *fd = channel_take_fd(&answer, 0);
    errno = code;
    return code ? -1 : 0;
}

static void __attribute__((noreturn)) make_sockets(int channel, int user_ns, int net_ns)
{
    bool ready = setns(user_ns, CLONE_NEWUSER) == 0 && setns(net_ns, CLONE_NEWNET) == 0;
    if (ready) {
        fd_close_from(0, &channel, 1);
        ready = net_confine(&(struct strv){0}, NULL) == 0;
    }
    send_answer(channel, ready ? 0 : errno, -1);
    AUTO_MESSAGE request = {0};
    while (ready && channel_receive(channel, MESSAGE_MAX, 0, &request) == 0) {
        int family = (int)channel_get_number(&request, INT_MAX);
        AUTO_FD fd = socket(family, (int)channel_get_number(&request, INT_MAX), 0);
        send_answer(channel, fd < 0 ? errno : 0, fd);
    }
    _exit(0);
}

int net_inside_start(struct net_inside *inside, int user_ns, int net_ns, struct error *err)
{
    struct stat st;
    if (fstat(net_ns, &st) == 0 && S_ISSOCK(st.st_mode)) {
        *inside =
            (struct net_inside){fcntl(net_ns, F_DUPFD_CLOEXEC, 0), PTHREAD_MUTEX_INITIALIZER, true};
        return inside->channel < 0 ? error_sys(err, "cannot reach the jail's init") : 0;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot make a socket pair");
    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        make_sockets(theirs, user_ns, net_ns);
    fd_close(&theirs);
    AUTO_FD none = -1;
    if (pid < 0 || receive_answer(ours, &none) < 0)
        return error_sys(err, "cannot enter the jail's network");
    *inside = (struct net_inside){fd_take(&ours), PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

static int ask(struct net_inside *inside, const struct buf *body, int *fd)
{
    pthread_mutex_lock(&inside->lock);
    int result = channel_send(inside->channel, CHANNEL_SOCKET, body, NULL, 0, 0)
                     ?: receive_answer(inside->channel, fd);
    pthread_mutex_unlock(&inside->lock);
    return result;
}

/* Returns the socket, or 0 for a request that gives none. */
static int ask_broker(struct net_inside *inside, enum ports_request request,
                      const struct in6_addr *address, int port)
{
    AUTO_BUF body = {0};
    channel_put_number(&body, request);
    channel_put_number(&body, (uint64_t)port);
    channel_put_bytes(&body, address, sizeof(*address));
    int fd = -1;
    return ask(inside, &body, &fd) < 0 ? -1 : request == PORTS_VOUCH ? 0 : fd;
}

static int net_socket(struct net_inside *inside, int family, int type)
{
    type |= SOCK_NONBLOCK | SOCK_CLOEXEC;
    if (!inside)
        return socket(family, type, 0);
    AUTO_BUF body = {0};
    channel_put_number(&body, (uint64_t)family);
    channel_put_number(&body, (uint64_t)type);
    int fd = -1;
    ask(inside, &body, &fd);
    return fd;
}

int net_connect(struct net_inside *inside, const struct in6_addr *address, int port)
{
    if (inside && inside->is_brokered)
        return ask_broker(inside, PORTS_CONNECT, address, port);
    union net_endpoint endpoint;
    socklen_t len = net_endpoint_of(address, port, &endpoint);
    AUTO_FD fd = net_socket(inside, endpoint.any.sa_family, SOCK_STREAM);
    return fd < 0 || (connect(fd, &endpoint.any, len) < 0 && errno != EINPROGRESS) ? -1
                                                                                   : fd_take(&fd);
}

bool net_inside_made(struct net_inside *inside, int connection)
{
    union net_endpoint peer = {0};
    struct in6_addr address;
    /* The port has the same place in both families. */
    return !inside->is_brokered ||
           (getpeername(connection, &peer.any, &(socklen_t){sizeof(peer)}) == 0 &&
            net_address_of(&peer.any, &address) &&
            ask_broker(inside, PORTS_VOUCH, &address, ntohs(peer.v4.sin_port)) == 0);
}

/* Whoever owns a user namespace has every capability in it from outside, so low ports can be bound
 * and addresses added from here. */
int net_bind(struct net_inside *inside, const struct in6_addr *address, int port, int type)
{
    if (inside && inside->is_brokered)
        return ask_broker(inside, PORTS_LISTEN, address, port);
    union net_endpoint endpoint;
    socklen_t len = net_endpoint_of(address, port, &endpoint);
    AUTO_FD fd = net_socket(inside, endpoint.any.sa_family, type);
    bool stream = type == SOCK_STREAM;
    if (fd < 0 ||
        (stream && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0) ||
        bind(fd, &endpoint.any, len) < 0 || (stream && listen(fd, SOMAXCONN) < 0))
        return -1;
    return fd_take(&fd);
}

int net_inside_add_address(struct net_inside *inside, const struct in6_addr *address, size_t number)
{
    if (inside->is_brokered)
        return 0;
    AUTO_FD fd = net_socket(inside, AF_INET, SOCK_DGRAM);
    union net_endpoint endpoint;
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof(request.ifr_name), "lo:%u", (unsigned)number);
    net_endpoint_of(address, 0, &endpoint);
    request.ifr_addr = endpoint.any;
    if (fd < 0 || ioctl(fd, SIOCSIFADDR, &request) < 0)
        return -1;
    endpoint.v4.sin_addr.s_addr = INADDR_BROADCAST;
    request.ifr_netmask = endpoint.any;
    return ioctl(fd, SIOCSIFNETMASK, &request);
}
