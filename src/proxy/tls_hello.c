#include "proxy/tls_hello.h"

#include "common/base/buf.h"
#include "common/netrules/rule.h"
#include "proxy/reader.h"

enum {
    RECORD_FIRST = 20,
    RECORD_HANDSHAKE = 22,
    RECORD_LAST = 24,
    MAJOR_VERSION = 3,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 34,
    EXTENSION_SERVER_NAME = 0,
};

/* Servers disagree on which of several names counts, so there must be just one. */
static char *parse_server_name(struct net_reader extension)
{
    struct net_reader list = net_read_sized(&extension, 2);
    size_t type = net_read_number(&list, 1);
    struct net_reader name = net_read_sized(&list, 2);
    if (name.failed || type != 0 || list.len || extension.len)
        return NULL;
    return policy_host(name.bytes, name.len);
}

static enum net_hello parse_body(struct net_reader body, char **out)
{
    net_read_bytes(&body, VERSION_AND_RANDOM);
    net_read_sized(&body, 1); /* session */
    net_read_sized(&body, 2); /* cipher suites */
    net_read_sized(&body, 1); /* compression methods */
    struct net_reader extensions = body.len ? net_read_sized(&body, 2) : body;
    AUTO_FREE char *name = NULL;
    while (extensions.len) {
        size_t type = net_read_number(&extensions, 2);
        struct net_reader extension = net_read_sized(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME && (name || !(name = parse_server_name(extension))))
            return NET_HELLO_MALFORMED;
    }
    if (extensions.failed || body.len)
        return NET_HELLO_MALFORMED;
    *out = TAKE(name);
    return NET_HELLO_WHOLE;
}

enum net_hello net_hello_parse(const char *bytes, size_t len, bool expected, char **name)
{
    if (len && (bytes[0] < RECORD_FIRST || bytes[0] > RECORD_LAST))
        return NET_HELLO_NOT_TLS;
    if (len > 1 && bytes[1] != MAJOR_VERSION)
        return expected ? NET_HELLO_MALFORMED : NET_HELLO_NOT_TLS;

    /* A hello may be spread over records. Some servers skip others ahead of it; those are refused.
     */
    AUTO_BUF handshake = {0};
    struct net_reader records = {bytes, len, false};
    for (;;) {
        size_t type = net_read_number(&records, 1);
        net_read_number(&records, 2);
        struct net_reader record = net_read_sized(&records, 2);
        if (record.failed)
            return len > NET_HELLO_MAX ? NET_HELLO_MALFORMED : NET_HELLO_SHORT;
        if (type != RECORD_HANDSHAKE || record.len == 0)
            return NET_HELLO_MALFORMED;
        buf_add(&handshake, record.bytes, record.len);

        struct net_reader message = {handshake.data, handshake.len, false};
        if (net_read_number(&message, 1) != CLIENT_HELLO)
            return NET_HELLO_MALFORMED;
        struct net_reader body = net_read_sized(&message, 3);
        if (!body.failed)
            return parse_body(body, name);
    }
}
