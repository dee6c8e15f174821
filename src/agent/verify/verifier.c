#include "agent/verify/verifier.h"

#include "host/sandbox/git_state.h"

enum { DEFAULT_TIMEOUT_MS = 10 * 60 * 1000 };

int verifier_init(struct verifier *verifier, const struct policy *policy,
                  const struct criteria_options *options, struct error *err)
{
    verifier->timeout_ms = options->timeout_ms ?: DEFAULT_TIMEOUT_MS;
    verifier->check_policy = *policy;
    verifier->check_policy.limits.timeout_ms = 0;
    /* The host's port is taken by the model's jail. */
    verifier->check_policy.publish = (struct strv){0};
    verifier->setup_policy = verifier->check_policy;
    verifier->setup_policy.allow = (struct strv){0};
    strv_extend(&verifier->setup_policy.allow, &policy->allow);
    for (size_t i = 0; i < options->setup_allow.len; i++)
        strv_add_unique(&verifier->setup_policy.allow, options->setup_allow.items[i]);
    verifier->privileged = verifier->setup_policy.allow.len > policy->allow.len;
    verifier->roles.criteria = verifier->criteria;
    verifier->roles.instructions = verifier->instructions;
    return roles_load(&verifier->roles, err);
}

static int reopen(struct box **box, struct error *err)
{
    return *box ? box_open(box_workspace(*box), box_name(*box), 0, box, err) : 0;
}

int verifier_reopen(struct verifier *verifier, struct error *err)
{
    verifier->shared = verifier->base.box;
    verifier->changed = (struct prepared){0};
    return reopen(&verifier->origin.box, err) < 0 ? -1 : reopen(&verifier->base.box, err);
}

void verifier_list_openings(const struct verifier *verifier, struct strv *out)
{
    const struct policy *policy = &verifier->check_policy;
    FOR_EACH(port, policy->forward.items, policy->forward.len)
        strv_printf(out, "--forward %s", *port);
    FOR_EACH(host, policy->allow.items, policy->allow.len)
        strv_printf(out, "--allow %s", *host);
}

static void add_base_commit(const struct box *box, cJSON *result)
{
    AUTO_GIT_STATE state = git_state_read(box);
    AUTO_GIT_REFS seen = {0};
    const struct box_repo *repo = state.repos.items;
    bool known = state.repos.count && state.seen && git_layer_refs(box, state.seen, repo, &seen);
    const char *commit = known ? git_state_commit(&state, repo) ?: git_refs_commit(&seen) : "";
    json_add_string(result, "base_commit", *commit ? commit : NULL);
}

void verifier_describe(const struct verifier *verifier, const struct box *box, cJSON *result)
{
    const struct criteria *criteria = verifier->criteria;
    AUTO_STRV openings = {0};
    verifier_list_openings(verifier, &openings);
    json_add_strings(result, "instructions", verifier->instructions);
    add_base_commit(box, result);
    cJSON *checks = json_add_array(result, "checks");
    FOR_EACH(check, criteria->checks, criteria->check_count)
        if (!check->dormant && !check_is(check, "spare"))
            json_add_string(checks, NULL, check->command);
    json_add_strings(result, "setup", &criteria->setup);
    json_add_strings(result, "services", &criteria->services.commands);
    json_add_strings(result, "openings", &openings);
    json_add_strings(result, "refused_hosts", &verifier->refused);
}

void verifier_drop_prepared(struct prepared *prepared)
{
    box_close(&prepared->box);
    strv_free(&prepared->volumes);
    strv_free(&prepared->states);
    free(TAKE(prepared->failed));
    runner_free_run(&prepared->failure);
}

void verifier_free(struct verifier *verifier)
{
    verifier_drop_prepared(&verifier->changed);
    verifier_drop_prepared(&verifier->base);
    patch_close_origin(&verifier->origin);
    strv_free(&verifier->refused);
    roles_free(&verifier->roles);
    strv_free(&verifier->setup_policy.allow);
}
