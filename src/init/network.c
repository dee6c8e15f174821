#include "init/network.h"

#include "common/base/fd.h"

#include <netinet/in.h>

#include <linux/ipv6.h>
#include <net/if.h>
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

int network_start_loopback(struct error *err)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_FD inet = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (inet < 0 || ioctl(inet, SIOCSIFFLAGS, &loopback) < 0)
        return error_sys(err, "cannot bring up the jail's loopback");
    add_second_addresses(inet);
    return 0;
}
