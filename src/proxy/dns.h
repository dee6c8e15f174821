/* As much of the DNS as the jail's resolver needs: one question, and at most one address. */
#pragma once

#include "common/base/buf.h"

#include <netinet/in.h>

enum { NET_DNS_MAX = 1232 };

enum net_dns_code { NET_DNS_OK = 0, NET_DNS_FAILED = 2, NET_DNS_NO_SUCH_NAME = 3 };

struct net_question {
    char *name; /* as policy_host() spells it, or NULL if no host could have it; the caller frees */
    bool wants_ipv4;
    size_t len; /* of the packet up to the question's end */
};

/* False for a packet that gets no answer. */
bool net_dns_parse(const char *packet, size_t len, struct net_question *out);
/* `address` is a mapped IPv4 address, or NULL. */
void net_dns_answer(const char *packet, const struct net_question *question, enum net_dns_code code,
                    const struct in6_addr *address, struct buf *out);
