/* A jail's way out: what the policy's network rules and guest add to the plan, and the cordon-net
 * process that serves them. A jail with no such rules has a NULL network, which every function here
 * takes. */
#pragma once

#include "common/wire/plan.h"
#include "host/policy/policy.h"

struct network;

#define AUTO_NETWORK CLEANUP(network_stop) struct network

/* Amends a finished plan. `keep_folder` is box_workspace_folder(), where a guest's history is kept,
 * unless the box is a `throwaway`. If it is NULL, the plan is only to be shown, and nothing is
 * written. The policy must outlive the network. */
int network_prepare(const struct policy *policy, const char *keep_folder, bool throwaway,
                    struct jail_plan *plan, struct network **out, struct error *err);

/* Starts cordon-net on a jail's user and network namespaces, and returns once every port is
 * listening. Decisions are logged in `box_folder`. cordon-net serves until `init` ends. */
int network_start(struct network *network, pid_t init, int user_ns, int net_ns,
                  const char *box_folder, struct error *err);

/* For a jail that another cordon has started: a network that only learns of refusals, from the
 * box's log. */
struct network *network_follow(const char *box_folder);

/* Tells cordon-net of each login that the host has renewed. It awaits no answer, so a child process
 * may call it, if that keeps network_control() open. */
void network_renew_logins(struct network *network, const struct jail_plan *plan);
/* -1 without a network. */
int network_control(const struct network *network);

/* Adds each HOST:PORT that was refused since the last call. */
void network_take_refused(struct network *network, struct strv *hosts);

/* For a jail that outlives this process: network_stop() then leaves cordon-net running. */
void network_let_go(struct network *network);
/* Call it once the jail has ended. Ends cordon-net, remarks on all that it refused, and frees the
 * network. */
void network_stop(struct network **network);

/* Whether a jail under this policy gets the proxy and the resolver. */
bool network_has_proxy(const struct policy *policy);
