#include "init/network.h"

#include "common/base/fd.h"

#include <errno.h>
#include <netinet/in.h>

#include <linux/ipv6.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Under AI_ADDRCONFIG, glibc finds no address of a family, not even for "localhost", while
 * 127.0.0.1 or ::1 is the only one of it here. Both get a second, or a client would look for a
 * server in just one family. A kernel without IPv6 refuses that half. */
static void add_second_addresses(int inet)
{
    enum { LOOPBACK_INDEX = 1 };
    struct ifreq v4 = {.ifr_name = "lo:0"};
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + 1)}};
    memcpy(&v4.ifr_addr, &address, sizeof(address));
    ioctl(inet, SIOCSIFADDR, &v4);
    struct in6_ifreq v6 = {{.s6_addr = {0xfe, 0x80, [15] = 1}}, 128, LOOPBACK_INDEX};
    AUTO_FD inet6 = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ioctl(inet6, SIOCSIFADDR, &v6);
}

static void *make_namespace(void *argument)
{
    struct network_maker *maker = argument;
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    maker->has_namespace = unshare(CLONE_NEWNET) == 0;
    maker->socket = maker->has_namespace ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (maker->socket < 0 || ioctl(maker->socket, SIOCSIFFLAGS, &loopback) < 0)
        maker->code = errno;
    else
        add_second_addresses(maker->socket);
    return NULL;
}

void network_maker_start(struct network_maker *maker)
{
    *maker = (struct network_maker){.socket = -1};
    maker->threaded = pthread_create(&maker->thread, NULL, make_namespace, maker) == 0;
}

int network_maker_finish(struct network_maker *maker, struct error *err)
{
    if (maker->threaded)
        pthread_join(maker->thread, NULL);
    else
        make_namespace(maker);
    AUTO_FD socket = fd_take(&maker->socket);
    errno = maker->code;
    if (!maker->has_namespace)
        return error_sys(err, "cannot make the jail's network namespace");
    if (maker->code)
        return error_sys(err, "cannot bring up the jail's loopback");
    AUTO_FD namespace = ioctl(socket, SIOCGSKNS);
    if (namespace < 0 || setns(namespace, CLONE_NEWNET) < 0)
        return error_sys(err, "cannot enter the jail's network namespace");
    return 0;
}
