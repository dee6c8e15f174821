/* Between cordon and cordon-net. They exchange JSON over a channel, so that no key is ever
 * in an argument or a file.
 *
 * cordon-net is a helper (see wire/helper.h) that is given the channel and the jail's user and
 * network namespaces. cordon first sends the config, and is answered {} or {"error", "hint"}:
 *
 *   log       the path of the log
 *   proxy     the port of the proxy; without it there is neither proxy nor resolver
 *   allow     rules, other than @TOOL
 *   mirrors   HOST:PORT of each index that one of the user's tools named
 *   indexes   {"kind", "url", "header"}: an index that says itself where its files are
 *   forward, publish
 *   relays    {"port", "url", "header", "secret", "placeholder", "routes", "headers",
 *             "header_secrets", "requests", "mirror", "rewrite", "follow"}: see struct net_relay
 *   trust     files of certificates, on top of the system's
 *
 * Later, {"relay": PORT, "header", "secret"} gives a relay a renewed login, and is not answered.
 * Any other message asks for the refusals since the last: an array of {"host", "reason", "allow"}.
 */
#pragma once

#include "common/base/json.h"

/* In a box's folder. A full log is moved to the file with the suffix, so a jail cannot fill the
 * disk. */
#define NETWORK_LOG "network/log.jsonl"
#define NETWORK_LOG_OLDER ".1"
/* Where resolvers look when there is no resolv.conf, as when that is a link into /run. */
#define NETWORK_RESOLVER "127.0.0.1"

enum {
    NETWORK_REFUSALS_MAX = 256,
    NETWORK_LOG_MAX = 8 << 20,
};

/* Adds a copy, unless the array holds its equal or is full. */
void network_add_refusal(cJSON *refusals, const cJSON *refusal);
