#include "proxy/dns.h"

#include "common/netrules/rule.h"
#include "proxy/reader.h"

enum { HEADER_LEN = 12, REPLY_OR_OPCODE = 0xf800, LABEL_MAX = 63, TYPE_A = 1, CLASS_IN = 1 };

bool net_dns_parse(const char *packet, size_t len, struct net_question *out)
{
    struct net_reader reader = {packet, len, false};
    net_read_number(&reader, 2); /* id */
    if ((net_read_number(&reader, 2) & REPLY_OR_OPCODE) || net_read_number(&reader, 2) != 1)
        return false;
    net_read_bytes(&reader, 6); /* the counts of other sections */
    AUTO_BUF name = {0};
    for (struct net_reader label; (label = net_read_sized(&reader, 1)).len;) {
        if (label.len > LABEL_MAX)
            return false;
        buf_add(&name, label.bytes, label.len);
        buf_add_char(&name, '.');
    }
    size_t type = net_read_number(&reader, 2);
    if (net_read_number(&reader, 2) != CLASS_IN)
        return false;
    *out = (struct net_question){policy_host(buf_str(&name), name.len), type == TYPE_A,
                                 len - reader.len};
    return true;
}

void net_dns_answer(const char *packet, const struct net_question *question, enum net_dns_code code,
                    const struct in6_addr *address, struct buf *out)
{
    /* A reply, with authority and with recursion available; "recursion desired" is echoed. */
    const unsigned char header[HEADER_LEN] = {
        packet[0], packet[1], 0x84 | (packet[2] & 1), 0x80 | code, 0, 1, 0, address != NULL};
    /* It points back at the question's name, and lives for an hour. */
    static const unsigned char record[] = {0xc0, HEADER_LEN, 0,  TYPE_A, 0, CLASS_IN,
                                           0,    0,          14, 16,     0, 4};
    buf_add(out, header, sizeof(header));
    buf_add(out, packet + HEADER_LEN, question->len - HEADER_LEN);
    if (address) {
        buf_add(out, record, sizeof(record));
        buf_add(out, &address->s6_addr[12], 4);
    }
}
