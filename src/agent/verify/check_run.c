#include "agent/verify/check_run.h"

#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <inttypes.h>

static int open_jail(struct session *session, struct check_run *check_run, struct box *box,
                     bool for_setup, struct error *err)
{
    struct sandbox_options options = {
        .policy = for_setup ? &session->setup_policy : &session->check_policy,
        .step = {"agent", for_setup ? "set-up" : "checks", session->task.id}};
    check_run->runner = *toolbox_runner(session->tools);
    check_run->runner.sandbox = NULL;
    return sandbox_open(box, &options, &check_run->runner.sandbox, err);
}

int check_run_end(struct check_run *check_run, struct error *err)
{
    AUTO_SANDBOX *sandbox = TAKE(check_run->runner.sandbox);
    return sandbox ? sandbox_close(sandbox, err) : 0;
}

static int run_reported(struct session *session, struct check_run *check_run, const char *stage,
                        const char *command, struct test_counts *counts, struct error *err)
{
    AUTO_RUN run = {0};
    if (runner_run(&check_run->runner, command, session->options.check_timeout_ms, &run, err) < 0)
        return -1;
    cJSON *event = report_new("check");
    json_add_string(event, "stage", stage);
    json_add_string(event, "command", command);
    json_add_int(event, "status", run.status);
    json_add_string(event, "output", run.text);
    report_send(session->report, event);

    *counts = run.findings.counts;
    int status = run.status;
    if (status != 0 && !check_run->failed) {
        check_run->score = (struct score){false, check_run->score.checks_passed, *counts,
                                          run.findings.errors, run.findings.signature};
        check_run->failed = command;
        check_run->failure = run;
        run = (struct run){0};
    }
    return status;
}

static int run_setup(struct session *session, struct check_run *check_run, struct error *err)
{
    const struct strv *setup = &session->task.criteria.setup;
    struct test_counts counts;
    for (size_t i = 0; i < setup->len && !check_run->failed; i++)
        if (run_reported(session, check_run, "setup", setup->items[i], &counts, err) < 0)
            return -1;
    return check_run_end(check_run, err);
}

/* Apply gives each file the present time. With the time that the model chose, a build could take a
 * stale product for current. */
static int freshen(const struct session *session, const struct check_run *check_run, unsigned roles,
                   struct error *err)
{
    AUTO_BUF names = {0};
    for (size_t i = 0; i < session->patch.count; i++) {
        const struct change *change = &session->patch.changes[i];
        const struct box_entry *entry = box_view_find(&session->patch.view, change->path);
        if ((PATCH_ROLE(change->role) & roles) && !change->dropped && entry &&
            entry->now.type == BOX_FILE)
            buf_add(&names, change->path, strlen(change->path) + 1);
    }
    struct runner_script touch = {"cd \"$1\" && xargs -0 touch -c --",
                                  (const char *[]){check_run->runner.workspace->root, NULL},
                                  &names};
    int status = names.len ? runner_script(&check_run->runner, &touch, err) : 0;
    return status > 0 ? error_set(err, "cannot set the times of the patch's files") : status;
}

static int restore_inline_tests(const struct session *session, const struct check_run *check_run,
                                struct error *err)
{
    for (size_t i = 0; i < session->patch.count; i++) {
        const struct change *change = &session->patch.changes[i];
        if (change->role != ROLE_INLINE_TEST)
            continue;
        AUTO_FREE char *path = path_join(check_run->runner.workspace->root, change->path);
        struct runner_script write = {"chmod u+w \"$1\" && cat >\"$1\"",
                                      (const char *[]){path, NULL}, &change->repaired};
        int status = runner_script(&check_run->runner, &write, err);
        if (status != 0)
            return status < 0 ? -1 : error_set(err, "cannot restore the tests in %s", change->path);
    }
    return 0;
}

int check_run_begin(struct session *session, const struct check_run_plan *plan,
                    struct check_run *check_run, struct error *err)
{
    *check_run = (struct check_run){.stage = plan->stage, .score.passed = true};
    check_run->counts = xcalloc(session->task.criteria.check_count + 1, sizeof(*check_run->counts));
    if (!plan->from_origin) {
        if (box_fork(session->box, plan->snapshot, NULL, &check_run->fork, err) < 0)
            return -1;
        return open_jail(session, check_run, check_run->fork, false, err);
    }
    bool setup = session->task.criteria.setup.len > 0;
    bool repair = plan->roles && !(plan->roles & PATCH_ROLE(ROLE_INLINE_TEST));
    unsigned grafted = plan->roles | (repair ? PATCH_ROLE(ROLE_INLINE_TEST) : 0);
    if (box_fork(session->origin.box, session->origin.snapshot, NULL, &check_run->fork, err) < 0 ||
        patch_graft(&session->patch, grafted, check_run->fork, err) < 0 ||
        open_jail(session, check_run, check_run->fork, setup, err) < 0 ||
        freshen(session, check_run, plan->roles, err) < 0 ||
        (repair && restore_inline_tests(session, check_run, err) < 0) ||
        (setup && run_setup(session, check_run, err) < 0))
        return -1;
    return setup && !check_run->failed ? open_jail(session, check_run, check_run->fork, false, err)
                                       : 0;
}

int check_run_check(struct session *session, struct check_run *check_run, size_t index,
                    struct error *err)
{
    int status =
        run_reported(session, check_run, check_run->stage,
                     session->task.criteria.checks[index].command, &check_run->counts[index], err);
    check_run->score.checks_passed += !check_run->failed;
    return status;
}

int check_run_command(struct session *session, const struct check_run_plan *plan,
                      struct check_run *check_run, struct error *err)
{
    if (check_run_begin(session, plan, check_run, err) < 0)
        return -1;
    for (size_t i = 0; i < session->task.criteria.check_count && !check_run->failed; i++)
        if (check_run_check(session, check_run, i, err) < 0)
            return -1;
    return 0;
}

void check_run_free(struct check_run *check_run)
{
    sandbox_free(&check_run->runner.sandbox);
    box_close(&check_run->fork);
    runner_free_run(&check_run->failure);
    free(check_run->counts);
    *check_run = (struct check_run){0};
}

static char *hash_manifests(const struct session *session)
{
    AUTO_BUF stamps = {0};
    for (size_t i = 0; i < session->patch.count; i++) {
        const char *path = session->patch.changes[i].path;
        if (!roles_match(&session->roles, "manifests", path))
            continue;
        AUTO_FREE char *stamp = patch_stamp(&session->patch, path);
        buf_add_str(&stamps, stamp);
    }
    return xasprintf("%016" PRIx64, hash_bytes(buf_str(&stamps), stamps.len));
}

bool check_run_setup_is_stale(const struct session *session)
{
    AUTO_FREE char *now = hash_manifests(session);
    return session->task.criteria.setup.len && !streq(now, session->task.manifests ?: "");
}

/* A lock file that follows the model's change to a manifest belongs to the patch, and so does a
 * file that the model had changed before the set-up did. */
static void note_installed(struct session *session, const struct table *before)
{
    struct task *task = &session->task;
    for (size_t i = 0; i < session->patch.count; i++) {
        struct change *change = &session->patch.changes[i];
        if (change->dropped || table_has(before, change->path) ||
            (task->prepared && roles_match(&session->roles, "manifests", change->path)))
            continue;
        strv_add_owned(&task->criteria.installed, patch_stamp(&session->patch, change->path));
        change->role = ROLE_PRODUCT;
    }
    free(task->manifests);
    task->manifests = hash_manifests(session);
}

int check_run_set_up_box(struct session *session, struct check_run *check_run, struct error *err)
{
    *check_run = (struct check_run){0};
    int ended = toolbox_stop(session->tools, err);
    if (ended < 0 || session_scan(session, err) < 0 || toolbox_stop(session->tools, err) < 0)
        return -1;
    AUTO_TABLE before = {0};
    for (size_t i = 0; i < session->patch.count; i++)
        if (session->patch.changes[i].role != ROLE_PRODUCT)
            table_put(&before, session->patch.changes[i].path, NULL);
    if (open_jail(session, check_run, session->box, true, err) < 0 ||
        run_setup(session, check_run, err) < 0 || session_scan(session, err) < 0)
        return -1;
    note_installed(session, &before);
    return ended;
}
