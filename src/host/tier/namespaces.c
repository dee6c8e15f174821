/* The jail has namespaces of its own, and OverlayFS writes the upper layer. */
#include "host/jail/diagnose/diagnose.h"
#include "host/tier/tier.h"

static int probe(const char *state, struct error *err)
{
    static const enum diagnose_step steps[] = {DIAGNOSE_PIVOT, DIAGNOSE_PROC, DIAGNOSE_NETWORK,
                                               DIAGNOSE_OVERLAY};
    FOR_EACH(step, steps, ARRAY_LEN(steps))
        if (diagnose_try(*step, state, err) < 0)
            return -1;
    return 0;
}

static int start(struct tier_jail *site, struct jail_config *config, struct jail **out,
                 struct error *err)
{
    if (jail_start(config, out, err) == 0)
        return box_upper_start(site->top, jail_cgroup(*out), err);
    AUTO_ERROR problem = {0};
    if (!site->policy->tier && probe(config->store, &problem) < 0)
        tier_offer_landlock(err);
    return -1;
}

static int mount(struct tier_jail *site, struct jail *jail, struct error *err)
{
    if (jail_mount_volumes(jail, site->stacks, err) < 0)
        return -1;
    return box_upper_start(site->top, jail_cgroup(jail), err);
}

const struct tier tier_namespaces = {"namespaces", probe, .launch = jail_launch, .start = start,
                                     .mount = mount};
