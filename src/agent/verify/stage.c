#include "agent/verify/stage.h"

#include "common/base/path.h"
#include "common/base/text.h"

static const char *const stage_names[] = {
    [STAGE_BASELINE] = "baseline",
    [STAGE_DEPENDENCIES] = "setup",
    [STAGE_PATCH] = "patch",
    [STAGE_ORIGINAL_TESTS] = "original_tests",
    [STAGE_ORIGINAL_SETTINGS] = "original_tests",
    [STAGE_NEW_TESTS] = "new_tests",
    [STAGE_NEW_SETTINGS] = "new_tests",
    [STAGE_PRESENT] = "present",
};

/* Apply gives each file the present time. With the time that the model chose, a build could take a
 * stale output for current, and so could Python, which goes by whole seconds. The old code gets the
 * same times, or the rebuild alone could mend a test and pass for proof. */
static const char freshen[] =
    "cd \"$1\" && xargs -0 sh -c 'for file; do case $file in *.py)\n"
    "    name=${file##*/}; rm -f -- \"${file%\"$name\"}__pycache__/${name%py}\"*; esac\n"
    "done; exec touch -c -- \"$@\"' sh";

static const struct buf *part_if_any(const struct buf *part)
{
    return part->data ? part : NULL;
}

/* NULL if the stage lacks the change, `whole` if it has all of it, and else the file's content. */
static const struct buf whole;
static const struct buf *version_for(const struct verifier *verifier, enum stage_kind kind,
                                     const struct change *change)
{
    unsigned role = PATCH_ROLE(change->role);
    if (!(role & PATCH_SHOWN) || kind == STAGE_BASELINE || kind == STAGE_PRESENT)
        return NULL;
    if (kind == STAGE_DEPENDENCIES && !change->is_manifest)
        return NULL;
    if (kind == STAGE_DEPENDENCIES && verifier->privileged)
        return change->is_plain ? &whole : part_if_any(&change->parts.dependencies);
    if (kind == STAGE_NEW_TESTS || kind == STAGE_NEW_SETTINGS) {
        bool setting = change->role == ROLE_RUNNER ||
                       (change->role == ROLE_INLINE_TEST && !change->parts.tests.data &&
                        roles_match(&verifier->roles, "runners", change->path));
        if (change->is_test || (setting && kind == STAGE_NEW_SETTINGS))
            return change->is_deleted ? NULL : &whole;
        return part_if_any(&change->parts.tests);
    }
    if (kind == STAGE_PATCH || kind == STAGE_DEPENDENCIES || change->role == ROLE_SOURCE)
        return &whole;
    if (change->role == ROLE_INLINE_TEST)
        return &change->parts.code;
    bool is_case = change->role == ROLE_NEW_TEST || change->holds_tests;
    return kind == STAGE_ORIGINAL_SETTINGS && is_case ? &whole : NULL;
}

size_t stage_count_changes(const struct verifier *verifier, enum stage_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; verifier->patch && i < verifier->patch->count; i++)
        count += version_for(verifier, kind, &verifier->patch->changes[i]) != NULL;
    return count;
}

static int open_jail(struct stage *stage, const struct policy *policy, struct error *err)
{
    struct sandbox_options options = {
        .policy = policy, .checks = true, .step = {"agent", "checks", NULL}};
    stage->runner = *stage->verifier->runner;
    stage->runner.sandbox = NULL;
    if (stage->runner.answer_bytes > RESULTS_MAX_TEXT)
        stage->runner.answer_bytes = RESULTS_MAX_TEXT;
    if (sandbox_open(stage->fork, &options, &stage->runner.sandbox, err) < 0)
        return -1;
    const struct jail_plan *plan = sandbox_plan(stage->runner.sandbox);
    for (size_t i = 0; i < plan->volume_count; i++)
        strv_add_unique(&stage->volumes, plan->volumes[i].name);
    return 0;
}

static int write_part(const struct stage *stage, const char *name, const struct buf *content,
                      struct error *err)
{
    AUTO_FREE char *path = path_join(stage->runner.workspace->root, name);
    struct runner_script write = {"mkdir -p \"${1%/*}\" && { chmod u+w \"$1\"; cat >\"$1\"; }",
                                  (const char *[]){path, NULL}, content};
    int status = runner_script(&stage->runner, &write, err);
    return status > 0 ? error_set(err, "cannot write a part of the changes to %s", name) : status;
}

static int add_changes(struct stage *stage, const struct policy *policy, struct error *err)
{
    const struct verifier *verifier = stage->verifier;
    const struct patch *patch = verifier->patch;
    size_t count = patch ? patch->count : 0;
    AUTO_FREE bool *taken = xcalloc(count + 1, sizeof(*taken));
    for (size_t i = 0; i < count; i++)
        taken[i] = version_for(verifier, stage->kind, &patch->changes[i]) == &whole;
    if ((count && patch_graft(patch, taken, stage->fork, err) < 0) ||
        open_jail(stage, policy, err) < 0)
        return -1;
    AUTO_BUF names = {0};
    for (size_t i = 0; i < count; i++) {
        const struct change *change = &patch->changes[i];
        const struct buf *version = version_for(verifier, stage->kind, change);
        const struct box_entry *entry = box_view_find(&patch->view, change->path);
        if (version && !taken[i] && write_part(stage, change->path, version, err) < 0)
            return -1;
        bool is_old = stage->kind != STAGE_PRESENT && stage->kind != STAGE_DEPENDENCIES &&
                      PATCH_ROLE(change->role) & PATCH_SHOWN;
        if (entry && !change->dropped &&
            (version ? entry->now.type == BOX_FILE : is_old && entry->base.node.type == BOX_FILE))
            buf_add(&names, change->path, strlen(change->path) + 1);
    }
    struct runner_script touch = {freshen, (const char *[]){stage->runner.workspace->root, NULL},
                                  &names};
    int status = names.len ? runner_script(&stage->runner, &touch, err) : 0;
    return status > 0 ? error_set(err, "cannot set the times of the patch's files") : status;
}

int stage_open_at(struct verifier *verifier, enum stage_kind kind, struct box *box, int snapshot,
                  const struct policy *policy, struct stage *out, struct error *err)
{
    bool again = out->again;
    stage_free(out);
    *out = (struct stage){verifier, kind, again};
    if (box_fork(box, snapshot, NULL, &out->fork, err) < 0)
        return -1;
    return add_changes(out, policy, err);
}

/* A cache inside a folder would keep it from going. */
static bool removes_folder(const struct patch *patch)
{
    for (size_t i = 0; patch && i < patch->count; i++) {
        AUTO_FREE char *folder = path_parent(patch->changes[i].path);
        const struct box_entry *entry = *folder ? box_view_find(&patch->view, folder) : NULL;
        if (entry && entry->now.type != BOX_FOLDER)
            return true;
    }
    return false;
}

int stage_open(struct verifier *verifier, enum stage_kind kind, struct stage *out,
               struct error *err)
{
    const struct policy *policy = &verifier->check_policy;
    const struct patch *patch = verifier->patch;
    if (kind == STAGE_PRESENT)
        return stage_open_at(verifier, kind, patch->box, patch->snapshot, policy, out, err);
    bool has_code = kind != STAGE_BASELINE && kind != STAGE_NEW_TESTS && kind != STAGE_NEW_SETTINGS;
    const struct prepared *from =
        has_code && verifier->changed.box ? &verifier->changed : &verifier->base;
    struct box *box = from->box;
    int snapshot = removes_folder(patch) ? from->snapshot : box_head(box);
    /* What a set-up builds must be built from this state's files. They are a stranger's code, so it
     * gets only the network of the checks, and what it has downloaded before. */
    bool rebuilds = verifier->rebuild == REBUILD_WORKS && stage_count_changes(verifier, kind);
    if (rebuilds && !verifier->privileged) {
        box = verifier->origin.box;
        snapshot = verifier->origin.snapshot;
    }
    if (stage_open_at(verifier, kind, box, snapshot, policy, out, err) < 0)
        return -1;
    if (!rebuilds)
        return 0;
    return stage_set_up(out, &verifier->criteria->setup, err) < 0 ? -1
                                                                  : open_jail(out, policy, err);
}

struct running {
    struct stage *stage;
    const char *name, *command;
};

static cJSON *new_event(const char *type, const struct running *running)
{
    cJSON *event = report_new(type);
    json_add_string(event, "stage", running->name);
    json_add_string(event, "command", running->command);
    json_add_bool(event, "again", running->stage->again);
    return event;
}

static void report_progress(void *context, int64_t elapsed_ms)
{
    const struct running *running = context;
    cJSON *event = new_event("progress", running);
    json_add_int(event, "elapsed_ms", elapsed_ms);
    report_send(running->stage->verifier->report, event);
}

static void report_end(const struct running *running, const struct run *run)
{
    const struct test_counts *counts = &run->findings.counts;
    cJSON *event = new_event("check", running);
    json_add_int(event, "status", run->status);
    report_add_count(event, "ran", counts->seen ? counts->ran : -1);
    report_add_count(event, "failed", counts->seen ? counts->failed : -1);
    json_add_string(event, "output", run->text);
    report_send(running->stage->verifier->report, event);
}

int stage_set_up(struct stage *stage, const struct strv *commands, struct error *err)
{
    for (size_t i = 0; i < commands->len && !stage->failed_setup; i++) {
        struct running running = {stage, "setup", commands->items[i]};
        const char *argv[] = {
            "sh", "-c", "exec \"$(command -v bash || echo sh)\" -c \"$1\"", "sh", running.command,
            NULL};
        struct runner_job job = {argv, .timeout_ms = stage->verifier->timeout_ms,
                                 .progress = report_progress, .context = &running};
        runner_free_run(&stage->setup_failure);
        if (runner_job(&stage->runner, &job, &stage->setup_failure, err) < 0)
            return -1;
        report_end(&running, &stage->setup_failure);
        if (stage->setup_failure.status != 0)
            stage->failed_setup = xstrdup(running.command);
    }
    return stage_close(stage, err);
}

static int keep_services_up(struct stage *stage, struct error *err)
{
    struct verifier *verifier = stage->verifier;
    int up = services_keep_up(&verifier->criteria->services, &stage->runner, err);
    verifier->patch_stops_service = up < 0 && stage->kind == STAGE_PATCH;
    return up;
}

static int run_one(struct stage *stage, const struct check *check, struct check_request request,
                   struct results *out, struct error *err)
{
    struct running running = {stage, stage_names[stage->kind], check->command};
    request.timeout_ms = stage->verifier->timeout_ms;
    request.progress = report_progress;
    request.context = &running;
    if (keep_services_up(stage, err) < 0 ||
        check_run(&stage->runner, check, &request, out, err) < 0)
        return -1;
    AUTO_RUN explained = {0};
    results_explain(out, NULL, &stage->runner, &explained);
    report_end(&running, &explained);
    return keep_services_up(stage, err);
}

/* A check of the user's that names no test may be there to build what a later one runs. */
static bool may_build_for(const struct check *earlier, const struct check *check)
{
    return !earlier->dormant && check_shares_folder(earlier, check) &&
           (earlier->folder ? check_is(earlier, "build") : !results_by_test(&earlier->before));
}

int stage_run(struct stage *stage, size_t index, const struct check_request *request,
              struct results *out, struct error *err)
{
    const struct check *checks = stage->verifier->criteria->checks;
    if (stage->failed_setup) {
        results_free(out);
        results_explain(&(struct results){.run = stage->setup_failure}, NULL, &stage->runner,
                        &out->run);
        results_finish(out, checks[index].command);
        return 0;
    }
    for (; stage->reached < index; stage->reached++)
        if (may_build_for(&checks[stage->reached], &checks[index]) &&
            run_one(stage, &checks[stage->reached], (struct check_request){0}, out, err) < 0)
            return -1;
    stage->reached = index + 1;
    return run_one(stage, &checks[index], request ? *request : (struct check_request){0}, out, err);
}

int stage_close(struct stage *stage, struct error *err)
{
    AUTO_SANDBOX *sandbox = TAKE(stage->runner.sandbox);
    return sandbox ? sandbox_close(sandbox, err) : 0;
}

void stage_free(struct stage *stage)
{
    sandbox_free(&stage->runner.sandbox);
    box_close(&stage->fork);
    strv_free(&stage->volumes);
    free(stage->failed_setup);
    runner_free_run(&stage->setup_failure);
    *stage = (struct stage){0};
}
