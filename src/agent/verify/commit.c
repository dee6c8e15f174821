#include "agent/verify/commit.h"

#include "agent/verify/setup.h"

enum { MAX_SPARED = 1000, NAMED_TESTS = 3 };

/* What is ignored stays, and so does what the set-up wrote. */
static int check_out(const struct stage *stage, const char *commit, struct error *err)
{
    const struct verifier *verifier = stage->verifier;
    AUTO_VIEW view = {0};
    AUTO_STRV arguments = {0};
    if (box_view_open(verifier->base.box, verifier->base.snapshot, BOX_WORKSPACE, &view, err) < 0)
        return -1;
    strv_add_all(&arguments, (const char *[]){stage->runner.workspace->root, commit, NULL});
    const cJSON *name;
    cJSON_ArrayForEach(name, json_get(verifier->roles.rules, "dependencies"))
        strv_printf(&arguments, "--exclude=%s", name->valuestring);
    for (size_t i = 0; i < view.count && arguments.len < MAX_SPARED; i++)
        if (view.entries[i].now.type != BOX_FOLDER &&
            !roles_in_dependencies(&verifier->roles, view.entries[i].path) &&
            !box_view_find(&verifier->origin.view, view.entries[i].path))
            strv_printf(&arguments, "--exclude=/%s", view.entries[i].path);
    struct runner_script reset = {
        "cd \"$1\" && git read-tree --reset -u \"$2^{tree}\" && shift 2 && git clean -fdq \"$@\" "
        "&&\n"
        "find . -name __pycache__ -prune -exec rm -rf {} + -o -name node_modules -prune",
        (const char *const *)arguments.items};
    int status = stage->failed_setup ? 1 : runner_script(&stage->runner, &reset, err);
    return status > 0 ? error_set(err, "cannot check out %s in a jail", commit) : status;
}

static int compare_check(struct stage *branch, struct stage *box, size_t index, char **failure,
                         struct error *err)
{
    const char *command = branch->verifier->criteria->checks[index].command;
    AUTO_RESULTS there = {0};
    AUTO_RESULTS here = {0};
    if (stage_run(branch, index, NULL, &there, err) < 0)
        return -1;
    if (there.run.status == 0)
        return 0;
    if ((!box->fork && stage_open(branch->verifier, STAGE_PATCH, box, err) < 0) ||
        stage_run(box, index, NULL, &here, err) < 0)
        return -1;
    AUTO_STRV lost = {0};
    for (size_t i = 0; i < here.count; i++)
        if (here.tests[i].status == TEST_PASSED && here.tests[i].group &&
            results_status(&there, here.tests[i].id) != TEST_PASSED)
            strv_add(&lost, here.tests[i].id);
    AUTO_FREE char *names = listing_name_some(&lost, NAMED_TESTS);
    if (lost.len)
        *failure = xasprintf("`%s` fails in %s", command, names);
    else if (here.run.status == 0)
        *failure = xasprintf("`%s` fails: %s", command, there.run.findings.headline);
    else if (!here.counts[TEST_PASSED])
        return error_set(err, "`%s` fails in the box too: %s", command, here.run.findings.headline);
    return 0;
}

int verify_commit(struct verifier *verifier, const struct patch *patch, const char *commit,
                  char **failure, struct error *err)
{
    const struct criteria *criteria = verifier->criteria;
    AUTO_STAGE branch = {0};
    AUTO_STAGE box = {0};
    *failure = NULL;
    verifier->patch = patch;
    if (setup_dependencies(verifier, patch, err) < 0)
        return -1;
    const char *failed = verifier->changed.box ? verifier->changed.failed : verifier->base.failed;
    if (failed)
        return error_set(err, "the set-up `%s` fails", failed);
    if (setup_plan_rebuild(verifier, err) < 0 ||
        stage_open(verifier, STAGE_PATCH, &branch, err) < 0 || check_out(&branch, commit, err) < 0)
        return -1;
    for (size_t i = 0; i < criteria->check_count && !*failure; i++)
        if (!criteria->checks[i].dormant && compare_check(&branch, &box, i, failure, err) < 0)
            return -1;
    return 0;
}
