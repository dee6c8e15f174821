/* Several cordons in one jail. Its init listens on a socket in the box's folder, which no jail
 * sees, and greets each newcomer with the policy that it runs under. */
#pragma once

#include "host/box/box.h"
#include "host/jail/ns/jail.h"

/* For whoever started the jail. Where the state folder can hold no socket, nobody can join. */
int share_offer(const struct box *box, struct jail *jail, const struct jail_plan *plan,
                const struct policy *policy, struct error *err);

/* A place in a running jail. */
struct share {
    struct box *box;
    struct jail *jail;
    struct jail_plan plan; /* only the variables and the current folder */
    cJSON *greeting;       /* {"version", "pid", "policy", "env"} */
};

#define AUTO_SHARE CLEANUP(share_free) struct share

/* Returns 1, or 0 if the box has no jail that can be joined. */
int share_join(const struct workspace *workspace, const char *name, struct share *out,
               struct error *err);
/* For a busy box that could not be joined: whether its jail may be only starting or ending. */
bool share_may_open(const struct workspace *workspace, const char *name);
/* Adds the keys in which a policy asks for another jail than the running one. */
void share_compare(const struct share *share, const struct policy *policy, struct strv *keys);
/* Takes the variables of a plan that was made for the same policy, or with NULL the running jail's.
 */
void share_prepare(struct share *share, const struct jail_plan *own);
/* Leaves the jail. The last to do so seals the box. */
int share_close(struct share *share, struct error *err);
void share_free(struct share *share);
