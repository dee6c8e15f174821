#include "proxy/inside.h"

#include "common/base/fd.h"
#include "proxy/address.h"

#include <errno.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct order {
    int family;
    int type;
};

union rights {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr header;
};

/* An answer is an errno value, and with 0 perhaps a descriptor. */
static int send_answer(int channel, int code, int fd)
{
    union rights rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&code, sizeof(code)}, .msg_iovlen = 1};
    if (fd >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof(fd));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
        message.msg_control = &rights;
        message.msg_controllen = sizeof(rights);
    }
    return sendmsg(channel, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

static int receive_answer(int channel, int *fd)
{
    int code = EPIPE;
    union rights rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&code, sizeof(code)},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof(rights)};
    if (TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC)) < 0)
        return -1;
    if (message.msg_flags & MSG_CTRUNC)
        code = EMFILE;
    else if (message.msg_controllen)
        memcpy(fd, CMSG_DATA(&rights.header), sizeof(*fd));
    errno = code;
    return code ? -1 : 0;
}

static void __attribute__((noreturn)) serve_config(int channel, int user_ns, int net_ns)
{
    bool joined = setns(user_ns, CLONE_NEWUSER) == 0 && setns(net_ns, CLONE_NEWNET) == 0;
    send_answer(channel, joined ? 0 : errno, -1);
    fd_close_from(0, &channel, 1);
    for (struct order order; joined && read(channel, &order, sizeof(order)) == sizeof(order);) {
        AUTO_FD fd = socket(order.family, order.type, 0);
        send_answer(channel, fd < 0 ? errno : 0, fd);
    }
    _exit(0);
}

int net_inside_start(struct net_inside *inside, int user_ns, int net_ns, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot make a socket pair");
    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        serve_config(theirs, user_ns, net_ns);
    fd_close(&theirs);
    AUTO_FD none = -1;
    if (pid < 0 || receive_answer(ours, &none) < 0)
        return error_sys(err, "cannot enter the jail's network");
    *inside = (struct net_inside){fd_take(&ours), PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

int net_socket(struct net_inside *inside, int family, int type)
{
    struct order order = {family, type | SOCK_NONBLOCK | SOCK_CLOEXEC};
    if (!inside)
        return socket(order.family, order.type, 0);
    int fd = -1;
    pthread_mutex_lock(&inside->lock);
    if (send(inside->channel, &order, sizeof(order), MSG_NOSIGNAL) >= 0)
        receive_answer(inside->channel, &fd);
    pthread_mutex_unlock(&inside->lock);
    return fd;
}

/* Whoever owns a user namespace has every capability in it from outside, so low ports can be bound
 * and addresses added from here. */
int net_bind(struct net_inside *inside, const struct in6_addr *address, int port, int type)
{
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
