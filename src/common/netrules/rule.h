/* The grammar of `allow`, `forward` and `publish`, and the one spelling of a host. Functions that
 * return `char *` give it to the caller. */
#pragma once

#include "common/base/error.h"

#include <netinet/in.h>

enum {
    POLICY_WEB_PORTS = 0, /* no port was written: 80 and 443 */
    POLICY_ANY_PORT = -1,
};

struct policy_rule {
    enum {
        POLICY_RULE_NAME,
        POLICY_RULE_DOMAIN, /* every name below `host`; with "", every public host */
        POLICY_RULE_ADDRESS,
        POLICY_RULE_TOOL, /* `host` is a name such as "pip" */
    } kind;
    char *host;
    struct in6_addr address; /* IPv4 in its mapped form */
    int bits;                /* how many of the 128 count */
    int port;
};

#define AUTO_POLICY_RULE CLEANUP(policy_rule_free) struct policy_rule

int policy_parse_rule(const char *text, struct policy_rule *out, struct error *err);
void policy_rule_free(struct policy_rule *rule);

/* PORT, or LISTEN:TARGET. */
int policy_parse_ports(const char *text, int *listen, int *target, struct error *err);

/* A name in lower case with no final dot, or an address in its shortest form with no brackets. NULL
 * for anything else, which includes other spellings of addresses, such as 0x7f.1. */
char *policy_host(const char *text, size_t len);
/* Splits HOST[:PORT] and [IPV6][:PORT]. `port` is left alone if there is none. NULL if malformed.
 */
char *policy_split_host(const char *text, size_t len, int *port);
/* The reverse, leaving out a port that is 0. */
char *policy_join_host(const char *host, int port);

bool policy_parse_address(const char *text, struct in6_addr *out);
char *policy_format_address(const struct in6_addr *address);
bool policy_address_within(const struct in6_addr *address, const struct in6_addr *range, int bits);
