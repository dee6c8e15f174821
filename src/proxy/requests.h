/* Which requests a relay passes on. A provider's key also opens the account's files, stored
 * conversations and settings, and a guest needs none of those. */
#pragma once

#include "common/base/json.h"

/* Whether a request's target stays below `base`, however the server decodes it. */
bool net_relay_covers(const char *base, const char *target);

/* `rest` is what follows the base in such a target. `list` holds "METHOD /GLOB", where either part
 * is a glob. */
bool net_request_is_listed(const cJSON *list, const char *method, const char *rest);
/* The same for the list in data/relay.json, below any number of the prefixes that it names. */
bool net_request_is_inference(const cJSON *rules, const char *method, const char *rest);
