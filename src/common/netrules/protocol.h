/* Between cordon and cordon-net. They exchange lines of JSON over a socket, so that no key is ever
 * in an argument or a file, and cordon-net ends when the socket does.
 *
 * cordon first sends the config, and is answered {} or {"error", "hint"}:
 *
 *   log       the path of the log
 *   proxy     the port of the proxy; without it there is neither proxy nor resolver
 *   allow     rules, other than @TOOL
 *   mirrors   HOST:PORT of each index that one of the user's tools named
 *   indexes   {"kind", "url", "header"}: an index that says itself where its files are
 *   forward, publish
 *   relays    {"port", "url", "header", "secret", "placeholder", "mirror", "rewrite"}
 *   trust     files of certificates, on top of the system's
 *
 * Each later line asks for the refusals since the last: an array of {"host", "reason", "allow"}. */
#pragma once

#include "common/base/json.h"

/* In a box's folder. A full log is renamed with the suffix, so a jail cannot fill the disk. */
#define NETWORK_LOG "network/log.jsonl"
#define NETWORK_LOG_OLDER ".1"
/* Where resolvers look when there is no resolv.conf, as when that is a link into /run. */
#define NETWORK_RESOLVER "127.0.0.1"

enum {
    NETWORK_FD_CONTROL = 3,
    NETWORK_FD_USER_NS,
    NETWORK_FD_NET_NS,
    NETWORK_FD_COUNT = 3,
    NETWORK_REFUSALS_MAX = 256,
    NETWORK_LOG_MAX = 8 << 20,
};

/* Reads the one line that is on its way. The error's code is ENODATA if the peer has gone. */
int network_receive(int fd, int64_t deadline, cJSON **out, struct error *err);
int network_send(int fd, const cJSON *message, struct error *err);

/* Adds a copy, unless the array holds its equal or is full. */
void network_add_refusal(cJSON *refusals, const cJSON *refusal);
