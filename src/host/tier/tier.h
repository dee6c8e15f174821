/* The ways to confine a command and to show it a box. Everything above them is shared: the plan,
 * init's messages, the streams, and the upper layer in which a jail's changes end up. */
#pragma once

#include "host/box/upper.h"
#include "host/jail/ns/jail.h"
#include "host/plan/make.h"

/* What a tier works on. All but `own` is the sandbox's. */
struct tier_jail {
    const struct policy *policy;
    struct box *box;
    struct jail_plan *plan;
    struct plan_builder *builder;
    bool has_proxy;
    struct box_upper *top; /* these two are set after prepare() */
    const struct jail_stack *stacks;
    void *own;
};

struct tier {
    const char *name;
    /* Tries whether it works on this machine. A failure names the cause and the fix. */
    int (*probe)(const char *state, struct error *err);
    /* Optional: refuses, by name, what it cannot enforce. */
    int (*check)(const struct policy *policy, struct error *err);
    /* Optional: begins, before there is a plan, the jail that start() then gets. */
    int (*launch)(const struct policy *policy, struct jail **out, struct error *err);
    /* Optional: amends the finished plan. */
    int (*prepare)(struct tier_jail *site, struct error *err);
    /* Both leave the jail showing the stacks, and the upper layer started. The second follows
     * jail_unmount_volumes(). A jail that start() has given is the caller's, even on failure. */
    int (*start)(struct tier_jail *site, struct jail_config *config, struct jail **out,
                 struct error *err);
    int (*mount)(struct tier_jail *site, struct jail *jail, struct error *err);
    /* Optional: called once the jail has stopped or been left, and also if it never started. */
    void (*release)(struct tier_jail *site);
};

extern const struct tier tier_namespaces, tier_landlock;

/* The one that the policy names. "auto" must have been resolved. */
const struct tier *tier_of(const struct policy *policy);
/* Replaces "auto" with the strongest tier that works here, and returns 1. Otherwise returns 0.
 * The choice goes into CORDON_TIER, so that it holds for the cordons that this one starts. */
int tier_resolve(struct policy *policy, struct error *err);
/* The name of the tier that was resolved. */
const char *tier_in_use(void);
/* For a failure to make namespaces: adds the other way out to the hint, if there is one. */
void tier_offer_landlock(struct error *err);
