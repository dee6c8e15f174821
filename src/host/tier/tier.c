#include "host/tier/tier.h"

#include "common/base/text.h"
#include "host/box/store.h"

#define VARIABLE "CORDON_TIER"

/* The strongest first. */
static const struct tier *const tiers[] = {&tier_namespaces, &tier_landlock};

const struct tier *tier_of(const struct policy *policy)
{
    for (size_t i = 0; policy->tier && i < ARRAY_LEN(tiers); i++)
        if (streq(policy->tier, tiers[i]->name))
            return tiers[i];
    return tiers[0];
}

/* If none works, the start of the strongest says why. */
static const struct tier *strongest_that_works(const char *state)
{
    for (size_t i = 0; i < ARRAY_LEN(tiers); i++) {
        AUTO_ERROR problem = {0};
        if (tiers[i]->probe(state, &problem) == 0)
            return tiers[i];
    }
    return tiers[0];
}

int tier_resolve(struct policy *policy, struct error *err)
{
    bool is_auto = policy->tier && streq(policy->tier, "auto");
    AUTO_FREE char *state = NULL;
    if (is_auto) {
        if (box_state_folder(true, &state, err) < 0)
            return -1;
        free(policy->tier);
        policy->tier = xstrdup(strongest_that_works(state)->name);
    }
    if (policy->tier && setenv(VARIABLE, policy->tier, 1) < 0)
        alloc_exhausted();
    return is_auto;
}

const char *tier_in_use(void)
{
    return text_env(VARIABLE) ?: tiers[0]->name;
}

void tier_offer_landlock(struct error *err)
{
    if (!err || tier_landlock.probe(NULL, NULL) < 0)
        return;
    AUTO_FREE char *fix = TAKE(err->hint);
    error_hint(err,
               "%s%suse the Landlock tier, which needs no privilege (see cordon-tiers(7)):\n"
               "export " VARIABLE "=landlock",
               fix ? fix : "", fix ? "\nor " : "");
}
