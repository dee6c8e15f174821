/* The server name in the first bytes that a client sends through a tunnel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { NET_HELLO_MAX = 64 * 1024 };

enum net_hello {
    NET_HELLO_SHORT, /* more bytes are needed */
    NET_HELLO_NOT_TLS,
    NET_HELLO_MALFORMED,
    NET_HELLO_WHOLE,
};

/* For a whole hello, gives the caller its server name as policy_host() spells it, or NULL if it has
 * none. With `expected`, whatever starts like a record is held to be one, whichever version it
 * says.
 */
enum net_hello net_hello_parse(const char *bytes, size_t len, bool expected, char **name);
