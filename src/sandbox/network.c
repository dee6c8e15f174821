#include "sandbox/network.h"

int network_prepare(const struct policy *policy, const char *workspace, const char *keep_folder,
                    struct jail_plan *plan, struct network **out, struct error *err)
{
    (void)workspace, (void)keep_folder, (void)plan;
    if (policy->allow.len || policy->forward.len || policy->publish.len)
        return error_set(err, "this build cannot serve network rules");
    *out = NULL;
    return 0;
}

int network_start(struct network *network, struct jail *jail, const char *box_folder,
                  struct error *err)
{
    (void)network, (void)jail, (void)box_folder, (void)err;
    return 0;
}

void network_take_refused(struct network *network, struct strv *hosts)
{
    (void)network, (void)hosts;
}

void network_stop(struct network **network)
{
    *network = NULL;
}
