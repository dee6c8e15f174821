#include "agent/loop/prepare.h"

#include "agent/verify/check_run.h"
#include "agent/verify/detect.h"
#include "agent/verify/scripts.h"
#include "common/base/text.h"

enum { MAX_NAMES = 8 << 20 };

static void report_checks(struct session *session, const char *manifest)
{
    cJSON *event = report_new("checks");
    json_add_string(event, "manifest", manifest);
    cJSON *commands = json_add(event, "commands", cJSON_CreateArray());
    for (size_t i = 0; i < session->task.criteria.check_count; i++)
        json_add_string(commands, NULL, session->task.criteria.checks[i].command);
    report_send(session->report, event);
}

int prepare_detect_checks(struct session *session, struct error *err)
{
    struct task *task = &session->task;
    struct runner *runner = session_runner(session, err);
    AUTO_FREE char *manifest = NULL;
    AUTO_FREE char *install = NULL;
    struct task scratch = {0};
    int detected = runner ? detect_checks(runner, task->criteria.checks_given ? &scratch : task,
                                          &manifest, &install, err)
                          : -1;
    task_free(&scratch);
    if (detected < 0)
        return -1;
    if (!task->criteria.checks_given)
        report_checks(session, manifest);
    if (install && task->criteria.began_empty && !task->criteria.setup.len &&
        session->setup_policy.allow.len) {
        strv_add(&task->criteria.setup, install);
        report_remark(session->report, "set-up, from %s: %s", manifest, install);
    }
    return 0;
}

static int look_around(struct session *session, struct error *err)
{
    struct task *task = &session->task;
    struct runner *runner = session_runner(session, err);
    AUTO_BUF names = {0};
    struct runner_script list = {
        .text = "cd \"$1\" && { git ls-files -coz --exclude-standard || "
                "find . '(' -name .git -o -name node_modules ')' -prune -o ! -type d -print0; }",
        .arguments = (const char *[]){box_workspace(session->box)->root, NULL},
        .output = &names,
        .max = MAX_NAMES};
    int status = runner ? runner_script(runner, &list, err) : -1;
    if (status < 0)
        return -1;
    /* When in doubt, the rules are the stricter ones. */
    task->criteria.had_tests = status != 0 || names.len == MAX_NAMES;
    task->criteria.began_empty = !task->criteria.had_tests;
    for (size_t at = 0; at < names.len && !task->criteria.had_tests;
         at += strlen(names.data + at) + 1) {
        const char *path = text_after(names.data + at, "./") ?: names.data + at;
        task->criteria.had_tests = roles_match(&session->roles, "tests", path);
        task->criteria.began_empty &=
            !task->criteria.had_tests && roles_match(&session->roles, "inert", path);
    }
    return 0;
}

int prepare_set_up(struct session *session, struct error *err)
{
    AUTO_CHECK_RUN check_run = {0};
    if (check_run_set_up_box(session, &check_run, err) < 0)
        return -1;
    if (check_run.failed && (session->task.criteria.began_empty || session->task.prepared))
        report_remark(session->report, "the set-up will run again once a manifest changes");
    else if (check_run.failed)
        session_end(session, OUTCOME_FAILED, "the set-up `%s` failed: %s", check_run.failed,
                    check_run.failure.findings.headline);
    return 0;
}

static int note_built(struct session *session, const struct check_run *check_run, struct error *err)
{
    bool from_origin = session->task.inherited || session->task.prepared ||
                       session->task.ready == session->task.origin;
    CLEANUP(patch_close_origin) struct origin ready = {0};
    AUTO_PATCH written = {0};
    if ((!from_origin &&
         patch_open_origin(session->box, (int)session->task.ready, &ready, err) < 0) ||
        patch_read(from_origin ? &session->origin : &ready, &session->roles, &session->task,
                   check_run->fork, box_head(check_run->fork), &written, err) < 0)
        return -1;
    patch_select(&written, PATCH_SHOWN, &session->task.criteria.built);
    return 0;
}

/* Returns whether the check is kept. */
static int run_first(struct session *session, struct check_run *check_run, size_t index,
                     struct error *err)
{
    struct check *check = &session->task.criteria.checks[index];
    bool first_failure = !check_run->failed;
    int status = check_run_check(session, check_run, index, err);
    if (status < 0)
        return -1;
    check->failed_before = status != 0;
    check->before = check_run->counts[index];
    if (status == 0)
        return 1;
    if (streq(check->kind, "lint")) {
        report_remark(session->report, "`%s` fails before any change, so it is dropped",
                      check->command);
        if (first_failure) {
            runner_free_run(&check_run->failure);
            check_run->failed = NULL;
            check_run->score = (struct score){true, check_run->score.checks_passed};
        }
        task_remove_check(&session->task, index);
        return 0;
    }
    if (status == EXIT_NOT_FOUND)
        report_remark(session->report,
                      "`%s` needs a program that the jail does not have; see --setup and --ro",
                      check->command);
    return 1;
}

static void keep_baseline(struct session *session, struct check_run *check_run)
{
    struct task *task = &session->task;
    if (!check_run->failed) {
        task_set(&task->last_verdict, "they passed before any change");
        return;
    }
    free(task->last_verdict);
    task->last_verdict = xasprintf("before any change, `%s` failed: %s", check_run->failed,
                                   check_run->failure.findings.headline);
    /* A start that passes is no state to go back to: it holds none of the work. */
    if (!task->inherited && !task->prepared)
        progress_note_score(&session->progress, &check_run->score, (int)task->ready);
    session->baseline = check_run->failure;
    check_run->failure = (struct run){0};
}

static int run_baseline(struct session *session, struct error *err)
{
    struct task *task = &session->task;
    struct check_run_plan plan = {"baseline", task->inherited || task->prepared, (int)task->ready};
    AUTO_CHECK_RUN check_run = {0};
    if (check_run_begin(session, &plan, &check_run, err) < 0)
        return -1;
    if (check_run.failed) {
        /* An empty folder has no manifest to install from. */
        if (!task->criteria.began_empty)
            session_end(session, OUTCOME_FAILED, "the set-up `%s` fails on the starting state: %s",
                        check_run.failed, check_run.failure.findings.headline);
        return 0;
    }
    int unchecked = box_head(check_run.fork);
    if (scripts_find(&check_run.runner, &session->roles, task, err) < 0)
        return -1;
    for (size_t i = 0; i < task->criteria.check_count;) {
        int kept = run_first(session, &check_run, i, err);
        if (kept < 0)
            return -1;
        i += kept;
    }
    if (check_run_end(&check_run, err) < 0 ||
        (box_head(check_run.fork) != unchecked && note_built(session, &check_run, err) < 0))
        return -1;
    keep_baseline(session, &check_run);
    return 0;
}

int prepare_task(struct session *session, struct error *err)
{
    struct task *task = &session->task;
    if (!task->prepared && !task->inherited && look_around(session, err) < 0)
        return -1;
    if (task->criteria.setup.len && prepare_set_up(session, err) < 0)
        return -1;
    bool changed = session->options.verify.len || session->options.setup.len;
    if (session->ended || (task->prepared && !changed))
        return 0;
    if (task->criteria.check_count)
        report_checks(session, task->criteria.checks_given ? NULL : "the last run");
    else if (!task->criteria.began_empty && !task->prepared &&
             prepare_detect_checks(session, err) < 0)
        return -1;
    if (!task->prepared) {
        if (toolbox_snapshot(session->tools, "look for the checks", err) < 0)
            return -1;
        task->ready = box_head(session->box);
    }
    if (task->criteria.check_count &&
        (task->criteria.checks_given || !task->criteria.began_empty) &&
        run_baseline(session, err) < 0)
        return -1;
    task->prepared = true;
    return session_save(session, err);
}
