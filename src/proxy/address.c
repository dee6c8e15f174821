#include "proxy/address.h"

#include "common/base/text.h"
#include "common/netrules/rule.h"

#include <ifaddrs.h>

#define V4(a, b, c, d, bits) {.s6_addr = {[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits)
#define V6(bits, ...) {.s6_addr = {__VA_ARGS__}}, bits

/* The first match counts. The metadata services of clouds go with the link-local range, where most
 * of them are. 198.18.0.0/15 is absent because some VPN clients answer every lookup from it. */
static const struct {
    struct in6_addr start;
    int bits;
    enum net_scope scope;
} RANGES[] = {
    {V4(0, 0, 0, 0, 8), NET_RESERVED},
    {V4(10, 0, 0, 0, 8), NET_PRIVATE},
    {V4(100, 100, 100, 200, 32), NET_LINK_LOCAL},
    {V4(100, 64, 0, 0, 10), NET_PRIVATE},
    {V4(127, 0, 0, 0, 8), NET_LOOPBACK},
    {V4(168, 63, 129, 16, 32), NET_LINK_LOCAL},
    {V4(169, 254, 0, 0, 16), NET_LINK_LOCAL},
    {V4(172, 16, 0, 0, 12), NET_PRIVATE},
    {V4(192, 0, 0, 0, 24), NET_RESERVED},
    {V4(192, 168, 0, 0, 16), NET_PRIVATE},
    {V4(224, 0, 0, 0, 3), NET_RESERVED},
    {V4(0, 0, 0, 0, 0), NET_PUBLIC},
    {V6(128, [15] = 1), NET_LOOPBACK},
    {V6(32, 0x20, 0x01, 0x00, 0x00), NET_RESERVED},
    {V6(3, 0x20), NET_PUBLIC},
    {V6(32, 0xfd, 0x00, 0x0e, 0xc2), NET_LINK_LOCAL},
    {V6(7, 0xfc), NET_PRIVATE},
    {V6(10, 0xfe, 0x80), NET_LINK_LOCAL},
    {V6(10, 0xfe, 0xc0), NET_PRIVATE},
};

/* NAT64 and 6to4. */
static const struct {
    struct in6_addr start;
    int bits;
} CARRIERS[] = {{V6(96, 0x00, 0x64, 0xff, 0x9b)}, {V6(16, 0x20, 0x02)}};

static struct in6_addr mapped(const void *v4)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(&address.s6_addr[12], v4, 4);
    return address;
}

enum net_scope net_scope_of(const struct in6_addr *address)
{
    struct in6_addr inner = *address;
    for (size_t i = 0; i < ARRAY_LEN(CARRIERS); i++)
        if (policy_address_within(address, &CARRIERS[i].start, CARRIERS[i].bits))
            inner = mapped(&address->s6_addr[CARRIERS[i].bits / 8]);
    for (size_t i = 0; i < ARRAY_LEN(RANGES); i++)
        if (policy_address_within(&inner, &RANGES[i].start, RANGES[i].bits))
            return RANGES[i].scope;
    return NET_RESERVED;
}

const char *net_scope_name(enum net_scope scope)
{
    static const char *const names[] = {
        [NET_PUBLIC] = "a public address",
        [NET_LOOPBACK] = "a loopback address",
        [NET_PRIVATE] = "a private address",
        [NET_LINK_LOCAL] = "a link-local or metadata address",
        [NET_RESERVED] = "a reserved address",
    };
    return names[scope];
}

bool net_address_is_own(const struct in6_addr *address)
{
    struct ifaddrs *list = NULL;
    if (getifaddrs(&list) < 0)
        return true;
    bool own = false;
    for (const struct ifaddrs *item = list; item && !own; item = item->ifa_next) {
        struct in6_addr other;
        own = item->ifa_addr && net_address_of(item->ifa_addr, &other) &&
              IN6_ARE_ADDR_EQUAL(address, &other);
    }
    freeifaddrs(list);
    return own;
}

bool net_host_is_loopback(const char *host)
{
    struct in6_addr address;
    return streq(host, "localhost") ||
           (policy_parse_address(host, &address) && net_scope_of(&address) == NET_LOOPBACK);
}

socklen_t net_endpoint_of(const struct in6_addr *address, int port, union net_endpoint *out)
{
    in_port_t wire = htons((uint16_t)port);
    if (IN6_IS_ADDR_V4MAPPED(address)) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = wire};
        memcpy(&out->v4.sin_addr, &address->s6_addr[12], 4);
        return sizeof(out->v4);
    }
    out->v6 =
        (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = wire, .sin6_addr = *address};
    return sizeof(out->v6);
}

bool net_address_of(const struct sockaddr *endpoint, struct in6_addr *out)
{
    if (endpoint->sa_family == AF_INET)
        *out = mapped(&((const struct sockaddr_in *)endpoint)->sin_addr);
    else if (endpoint->sa_family == AF_INET6)
        *out = ((const struct sockaddr_in6 *)endpoint)->sin6_addr;
    return endpoint->sa_family == AF_INET || endpoint->sa_family == AF_INET6;
}
