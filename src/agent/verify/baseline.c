#include "agent/verify/baseline.h"

#include "agent/checks/detect.h"
#include "agent/checks/needs.h"
#include "agent/checks/scripts.h"
#include "agent/verify/setup.h"
#include "common/base/path.h"
#include "common/base/text.h"

enum { MAX_NAMES = 8 << 20 };

int baseline_look_around(struct verifier *verifier, struct error *err)
{
    struct criteria *criteria = verifier->criteria;
    const struct origin *origin = &verifier->origin;
    AUTO_STAGE stage = {0};
    AUTO_BUF names = {0};
    struct runner_script list = {
        .text = "cd \"$1\" && { git ls-files -coz --exclude-standard || "
                "find . '(' -name .git -o -name node_modules ')' -prune -o ! -type d -print0; }",
        .arguments = (const char *[]){box_workspace(origin->box)->root, NULL},
        .output = &names,
        .max = MAX_NAMES};
    if (stage_open_at(verifier, STAGE_BASELINE, origin->box, origin->snapshot,
                      &verifier->check_policy, &stage, err) < 0)
        return -1;
    int status = runner_script(&stage.runner, &list, err);
    if (status < 0)
        return -1;
    /* When in doubt, the rules are the stricter ones. */
    criteria->had_tests = status != 0 || names.len == MAX_NAMES;
    criteria->began_empty = !criteria->had_tests;
    for (size_t at = 0; at < names.len && !criteria->had_tests; at += strlen(names.data + at) + 1) {
        const char *path = text_after(names.data + at, "./") ?: names.data + at;
        criteria->had_tests = roles_match(&verifier->roles, "tests", path);
        criteria->began_empty &=
            !criteria->had_tests && roles_match(&verifier->roles, "inert", path);
    }
    return 0;
}

void baseline_report_checks(const struct verifier *verifier, const char *source)
{
    const struct criteria *criteria = verifier->criteria;
    AUTO_STRV manifests = {0};
    cJSON *event = report_new("checks");
    cJSON *commands = json_add(event, "commands", cJSON_CreateArray());
    for (size_t i = 0; i < criteria->check_count; i++) {
        const struct check *check = &criteria->checks[i];
        if (check->dormant || check_is(check, "spare"))
            continue;
        json_add_string(commands, NULL, check->command);
        if (!check->manifest || !check->folder)
            continue;
        AUTO_FREE char *way = detect_way(verifier->runner->workspace, check->folder);
        AUTO_FREE char *name = path_join(way, check->manifest);
        strv_add_unique(&manifests, name);
    }
    AUTO_FREE char *names = strv_join(&manifests, ", ");
    json_add_string(event, "manifest", source ?: manifests.len ? names : NULL);
    report_send(verifier->report, event);
}

int baseline_detect(struct verifier *verifier, bool in_patch, struct error *err)
{
    AUTO_STAGE stage = {0};
    if (stage_open(verifier, in_patch ? STAGE_PRESENT : STAGE_BASELINE, &stage, err) < 0)
        return -1;
    return detect_checks(&stage.runner, json_get(verifier->roles.rules, "asides"),
                         verifier->criteria, err);
}

static bool has_run(const struct results *results, const struct check *check, const char *folder,
                    bool same_folder)
{
    AUTO_STRV runners = {0};
    strv_split(&runners, check->runners, strlen(check->runners), ' ');
    for (size_t i = 0; i < results->groups.cap; i++) {
        const struct test_group *group = results->groups.slots[i].value;
        if (group && strv_contains(&runners, group->runner) &&
            (same_folder || (*group->name == '/' && path_below(group->name, folder))))
            return true;
    }
    return false;
}

/* A Makefile usually wraps the language's own tool, and a workspace's script those of its members.
 */
static bool is_covered(const struct verifier *verifier, size_t index)
{
    const struct check *checks = verifier->criteria->checks, *check = &checks[index];
    if (!check->folder || !check->runners)
        return false;
    AUTO_FREE char *folder = path_join(verifier->runner->workspace->root, check->folder);
    for (size_t i = 0; i < index; i++) {
        bool same_folder = check_shares_folder(&checks[i], check);
        /* A project's other scripts are tried only in place of one that ran no test. */
        if (check_is(check, "spare") && same_folder && check_is(&checks[i], "test") &&
            checks[i].runners && streq(checks[i].runners, check->runners) &&
            !needs_ran_nothing(&checks[i].before))
            return true;
        if (has_run(&checks[i].before, check, folder, same_folder))
            return true;
    }
    return false;
}

/* Returns whether the check is kept. */
static int run_first(struct stage *stage, size_t index, struct error *err)
{
    struct verifier *verifier = stage->verifier;
    struct check *check = &verifier->criteria->checks[index];
    AUTO_RESULTS results = {0};
    if (is_covered(verifier, index))
        return 0;
    if (stage_run(stage, index, NULL, &results, err) < 0)
        return -1;
    check->before = results;
    results = (struct results){0};
    check->failed_before = results_status(&check->before, check->command) != TEST_PASSED;
    free(TAKE(check->needs));
    if (check_is(check, "spare")) {
        free(check->kind);
        check->kind = xstrdup("test");
        return results_counts(&check->before).ran > 0;
    }
    if (check->failed_before && check_is(check, "lint")) {
        report_remark(verifier->report, "`%s` fails before any change, so it is dropped",
                      check->command);
        return 0;
    }
    if (needs_ran_nothing(&check->before) && !verifier->criteria->began_empty &&
        needs_find(&stage->runner, check, &check->before, verifier->instructions, &check->needs,
                   err) < 0)
        return -1;
    return 1;
}

const char *baseline_blocker(const struct criteria *criteria)
{
    const struct check *blocked = NULL;
    for (size_t i = 0; i < criteria->check_count; i++) {
        const struct check *check = &criteria->checks[i];
        if (!check->dormant && !check->needs && check_is(check, "test"))
            return NULL;
        /* The last of a folder's checks is the language's own, which knows how to install. */
        if (!check->dormant && check->needs && (!blocked || check_shares_folder(blocked, check)))
            blocked = check;
    }
    return blocked ? blocked->needs : NULL;
}

/* Where other tests can run, a detected check that cannot is in the way only of its own code. */
static void set_aside_blocked(struct verifier *verifier)
{
    struct criteria *criteria = verifier->criteria;
    if (baseline_blocker(criteria))
        return;
    for (size_t i = 0; i < criteria->check_count; i++) {
        struct check *check = &criteria->checks[i];
        if (check->dormant || !check->needs)
            continue;
        report_remark(verifier->report, "%s%s", check->folder ? "leaving out a check: " : "",
                      check->needs);
        check->dormant = check->folder;
    }
}

static int note_built(const struct stage *stage, struct error *err)
{
    struct verifier *verifier = stage->verifier;
    AUTO_PATCH written = {0};
    if (patch_read(&verifier->origin, &verifier->roles, stage->fork, box_head(stage->fork),
                   &written, err) < 0)
        return -1;
    for (size_t i = 0; i < written.count; i++)
        if (written.changes[i].role != ROLE_PRODUCT &&
            !roles_in_dependencies(&verifier->roles, written.changes[i].path))
            strv_add(&verifier->criteria->built, written.changes[i].path);
    return 0;
}

int baseline_run(struct verifier *verifier, struct error *err)
{
    struct criteria *criteria = verifier->criteria;
    AUTO_STAGE stage = {0};
    for (size_t i = 0; i < criteria->check_count;) {
        int kept = 1;
        if (!criteria->checks[i].dormant && !criteria->checks[i].before.known) {
            if (!stage.fork &&
                (stage_open(verifier, STAGE_BASELINE, &stage, err) < 0 ||
                 scripts_find(&stage.runner, json_get(verifier->roles.rules, "commands"), criteria,
                              err) < 0))
                return -1;
            kept = run_first(&stage, i, err);
        }
        if (kept < 0)
            return -1;
        if (!kept)
            criteria_remove_check(criteria, i);
        i += kept;
        stage.reached = stage.reached < i ? stage.reached : i;
    }
    if (!stage.fork)
        return 0;
    set_aside_blocked(verifier);
    int before = box_head(stage.fork);
    if (stage_close(&stage, err) < 0)
        return -1;
    if (box_head(stage.fork) == before && !criteria->setup.len)
        return 0;
    return note_built(&stage, err) < 0 ? -1 : setup_keep_caches(verifier, &stage, err);
}
