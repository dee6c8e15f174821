/* What cordon-net decided: a log in the box, and the refusals that cordon has yet to fetch. Any
 * thread may use it. */
#pragma once

#include "common/base/json.h"

struct net_log;

struct net_decision {
    const char *via; /* "http", "connect", "direct", "dns", "forward", "publish" or "relay" */
    const char *host;
    int port; /* 0 for a lookup */
    enum { NET_ALLOWED, NET_REFUSED, NET_FAILED } verdict;
    const char *address; /* the one that was dialled or refused, or NULL */
    const char *reason;  /* NULL where the host is simply not allowed */
    bool final;          /* no rule would allow it */
};

int net_log_open(const char *path, struct net_log **out, struct error *err);
void net_log_add(struct net_log *log, const struct net_decision *decision);

/* What to give to --allow to lift a refusal, or NULL. The caller frees it. */
char *net_decision_remedy(const struct net_decision *decision);

/* An array of {"host", "reason", "allow"} for each distinct refusal since the last call. */
cJSON *net_log_take_refused(struct net_log *log);
