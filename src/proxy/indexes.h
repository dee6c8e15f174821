/* Some package indexes keep their files on another host, and only the index says which. */
#pragma once

#include "common/base/json.h"
#include "proxy/allowlist.h"
#include "proxy/upstream.h"

struct net_indexes;

/* `config` is the array that netrules/protocol.h describes. Both arguments must outlive the result.
 */
struct net_indexes *net_indexes_new(const cJSON *config, const struct net_upstream *upstream);

/* The hosts that the indexes name. The first call asks them, with requests that hold nothing from
 * the jail; so a run that needs no other host never pays for it. Any thread may call it. */
const struct net_allowlist *net_indexes_file_hosts(struct net_indexes *indexes);
