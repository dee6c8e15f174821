#include "agent/loop/session.h"

#include "agent/loop/install.h"
#include "agent/verify/baseline.h"
#include "agent/verify/setup.h"
#include "agent/verify/verify.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/interrupt.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/replica/replica.h"

#include <fcntl.h>

/* However large the window, every step pays for the whole prompt. */
enum { MAX_ROOM = 160000 };

/* A task that took most of the room by itself would be compacted after every step. */
static int64_t most_room(const struct task *task)
{
    int64_t tokens = 0;
    FOR_EACH(text, task->instructions.items, task->conversation ? 0 : task->instructions.len)
        tokens += llm_estimate_tokens(*text, strlen(*text));
    return 2 * tokens > MAX_ROOM ? 2 * tokens : MAX_ROOM;
}

bool session_can_install(const struct session *session)
{
    const struct policy *policy = &session->verifier.setup_policy;
    return policy->allow.len || (policy->forward.len && session->task.criteria.setup.len);
}

int session_enter(struct session *session, struct box *box, const char *folder, struct error *err)
{
    session->box = box;
    session->has_servers = false;
    task_set(&session->folder, folder);
    struct toolbox_options options = {.policy = &session->work_policy,
                                      .group = session->task.id,
                                      .cancel_fd = session->options.cancel_fd,
                                      .deadline = session->deadline,
                                      .embedder = session->options.embedder,
                                      .diagnoses = session->options.diagnoses,
                                      .services = &session->task.criteria.services,
                                      .written = &session->task.criteria.written,
                                      .install =
                                          session_can_install(session) ? install_packages : NULL,
                                      .context = session};
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0 ||
        toolbox_new(box, &options, &session->tools, err) < 0)
        return -1;
    session->verifier.runner = toolbox_runner(session->tools);
    session->verifier.report = session->report;
    toolbox_runner(session->tools)->refused = session->options.person ? &session->refused : NULL;
    toolbox_runner(session->tools)->ever_refused = &session->verifier.refused;
    session_reset_room(session);
    return 0;
}

void session_close_chat(struct session *session)
{
    llm_chat_free(TAKE(session->chat));
    transcript_close(&session->transcript);
    strv_free(&session->noted);
}

int session_open_origin(struct session *session, struct error *err)
{
    struct verifier *verifier = &session->verifier;
    if (verifier->origin.box && verifier->origin.snapshot == session->task.origin)
        return 0;
    verifier_drop_prepared(&verifier->changed);
    verifier_drop_prepared(&verifier->base);
    patch_close_origin(&verifier->origin);
    return patch_open_origin(session->box, (int)session->task.origin, &verifier->origin, err);
}

void session_add_instruction(struct session *session, const char *text)
{
    AUTO_BUF clean = {0};
    llm_redact(session->llm, &clean, text, strlen(text));
    strv_add(&session->task.instructions, buf_str(&clean));
}

void session_reset_room(struct session *session)
{
    session->room = most_room(&session->task);
    session_limit_room(session, session->room);
}

void session_free(struct session *session)
{
    toolbox_free(&session->tools);
    session_close_chat(session);
    if (session->report && session->llm && session->report->secrets == llm_unstored(session->llm))
        session->report->secrets = NULL;
    llm_close(session->llm);
    buf_free(&session->news);
    strv_free(&session->refused);
    patch_free(&session->patch);
    verifier_free(&session->verifier);
    task_free(&session->task);
    prompts_free(&session->prompts);
    runner_free_run(&session->baseline);
    verdict_free(&session->verdict);
    free(session->folder);
    free(session->reason);
}

void session_limit_room(struct session *session, int64_t tokens)
{
    const struct llm_info *info = llm_info(session->llm);
    int64_t window = info->context_tokens - info->reply_tokens;
    tokens = window < tokens ? window : tokens;
    session->room = tokens < session->room ? tokens : session->room;
    /* At three to four bytes a token, one answer takes about a fifth of the room. */
    int64_t bytes = session->room * 2 / 3;
    bytes = bytes < TOOLBOX_MIN_ANSWER ? TOOLBOX_MIN_ANSWER : bytes;
    toolbox_runner(session->tools)->answer_bytes =
        bytes > TOOLBOX_MAX_ANSWER ? TOOLBOX_MAX_ANSWER : bytes;
}

struct runner *session_runner(struct session *session, struct error *err)
{
    return toolbox_start(session->tools, err) < 0 ? NULL : toolbox_runner(session->tools);
}

int session_save(struct session *session, struct error *err)
{
    if (!box_is_throwaway(session->box))
        session->task.head = box_head(session->box);
    if (transcript_check(&session->transcript, err) < 0)
        return -1;
    return task_save(&session->task, session->folder, session->llm, err);
}

void session_end(struct session *session, enum outcome outcome, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *reason = xvasprintf(format, args);
    va_end(args);
    free(session->reason);
    session->reason = reason;
    session->outcome = outcome;
    session->ended = true;
}

bool session_must_stop(struct session *session)
{
    if (interrupt_seen(session->options.cancel_fd)) {
        session_end(session, OUTCOME_INTERRUPTED, "the work so far is kept in the box");
        return true;
    }
    if (clock_left(session->deadline) != 0)
        return false;
    session_end(session, OUTCOME_BUDGET, "the time is up (--timeout)");
    return true;
}

/* The new folder of dependencies that holds the path, or NULL. */
static char *dependency_folder(const struct session *session, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *folder = xstrndup(path, slash - path);
        if (!roles_match(&session->verifier.roles, "dependencies", folder))
            continue;
        const struct box_entry *entry = box_view_find(&session->patch.view, folder);
        bool made = entry && entry->now.type == BOX_FOLDER && entry->base.node.type == BOX_ABSENT;
        return made ? TAKE(folder) : NULL;
    }
    return NULL;
}

/* Returns whether there were any. */
static int ignore_dependencies(struct session *session, struct error *err)
{
    AUTO_STRV folders = {0};
    for (size_t i = 0; i < session->patch.count; i++) {
        AUTO_FREE char *folder = dependency_folder(session, session->patch.changes[i].path);
        if (!folder)
            continue;
        AUTO_FREE char *absolute = path_join(box_workspace(session->box)->root, folder);
        strv_add_unique(&folders, absolute);
    }
    for (size_t i = 0; i < folders.len; i++) {
        struct runner *runner = session_runner(session, err);
        struct runner_script mark = {"rm -f \"$1/.gitignore\" && echo '*' >\"$1/.gitignore\"",
                                     (const char *[]){folders.items[i], NULL}};
        if (!runner || runner_script(runner, &mark, err) < 0)
            return -1;
    }
    return folders.len > 0;
}

static int read_patch(struct session *session, const char *label, struct error *err)
{
    if (toolbox_snapshot(session->tools, label, err) < 0)
        return -1;
    return patch_read(&session->verifier.origin, &session->verifier.roles, session->box,
                      box_head(session->box), &session->patch, err);
}

int session_scan(struct session *session, struct error *err)
{
    if (read_patch(session, "background work", err) < 0)
        return -1;
    int found = ignore_dependencies(session, err);
    return found <= 0 ? found : read_patch(session, "ignore the dependencies", err);
}

static uint64_t signature_of(const struct patch *patch)
{
    uint64_t sum = 0;
    FOR_EACH(change, patch->changes, patch->count) {
        AUTO_FREE char *stamp = patch_stamp(patch, change->path);
        sum += change->role == ROLE_PRODUCT ? 0 : hash_bytes(stamp, strlen(stamp));
    }
    return sum;
}

int session_signature(struct session *session, uint64_t *out, struct error *err)
{
    const struct patch *patch = &session->patch;
    if (toolbox_snapshot(session->tools, "background work", err) < 0 ||
        ((patch->box != session->box || patch->snapshot != box_head(session->box)) &&
         session_scan(session, err) < 0))
        return -1;
    *out = signature_of(patch);
    return 0;
}

/* A lock file that follows the model's change to a manifest belongs to the patch, and so does a
 * file that the model had changed before the set-up did. */
static void note_installed(struct session *session, const struct table *before)
{
    struct task *task = &session->task;
    for (size_t i = 0; i < session->patch.count; i++) {
        struct change *change = &session->patch.changes[i];
        if (change->dropped || table_has(before, change->path) ||
            (session->verifier.changed.box && change->is_manifest))
            continue;
        AUTO_FREE char *stamp = patch_stamp(&session->patch, change->path);
        strv_add_unique(&task->criteria.installed, stamp);
        change->role = ROLE_PRODUCT;
    }
}

int session_install(struct session *session, const struct prepared *from, struct error *err)
{
    struct box_step step = {"agent", "set-up", session->task.id};
    int ended = toolbox_stop(session->tools, err);
    if (ended < 0 || session_scan(session, err) < 0 || toolbox_stop(session->tools, err) < 0)
        return -1;
    AUTO_TABLE before = {0};
    for (size_t i = 0; i < session->patch.count; i++)
        if (session->patch.changes[i].role != ROLE_PRODUCT)
            table_put(&before, session->patch.changes[i].path, NULL);
    if (setup_copy(&session->verifier, from, &session->patch, &step, err) < 0 ||
        session_scan(session, err) < 0)
        return -1;
    note_installed(session, &before);
    if (from == &session->verifier.changed)
        setup_note_copied(&session->verifier, &session->patch);
    return ended;
}

/* A project that is written from nothing is set up by its own manifest. */
static void adopt_install(struct session *session)
{
    struct criteria *criteria = &session->task.criteria;
    if (!criteria->began_empty || criteria->setup.len || !session->verifier.setup_policy.allow.len)
        return;
    for (size_t i = 0; i < criteria->check_count; i++)
        if (criteria->checks[i].install)
            strv_add_unique(&criteria->setup, criteria->checks[i].install);
}

int session_verify(struct session *session, struct error *err)
{
    struct verifier *verifier = &session->verifier;
    session->verdict.given = false;
    if (toolbox_stop_services(session->tools, err) < 0)
        return -1;
    int changed =
        session_scan(session, err) ?: verify_choose_checks(verifier, &session->patch, err);
    if (changed < 0 || (changed && session_scan(session, err) < 0))
        return -1;
    adopt_install(session);
    int ended = setup_dependencies(verifier, &session->patch, err);
    bool installs = ended > 0 && session->task.criteria.setup.len && !verifier->changed.failed;
    ended = installs ? session_install(session, &verifier->changed, err) : ended < 0 ? -1 : 0;
    if (ended < 0 || verify_run(verifier, &session->patch, &session->verdict, err) < 0)
        return -1;
    session->judged = signature_of(&session->patch);
    return ended;
}

/* Adds those of `ids`, or with NULL of all the tests, that do not pass. */
static void list_failed(const struct check *check, const struct strv *ids,
                        const struct results *results, struct strv *failed)
{
    const struct results *before = &check->before;
    for (size_t i = 0; ids && i < ids->len; i++) {
        const struct test_result *old = results_find(before, ids->items[i]);
        enum test_status status = results_status(results, ids->items[i]);
        /* An error gives way to the tests that it kept from running. */
        bool replaced = old && old->status == TEST_ERROR && status == TEST_ABSENT &&
                        results->counts[TEST_PASSED] &&
                        !results_group(results, old->group->name)->counts[TEST_FAILED];
        if (status != TEST_PASSED && !replaced)
            strv_add(failed, ids->items[i]);
    }
    for (size_t i = 0; !ids && i < results->count; i++)
        if (results->tests[i].status >= TEST_FAILED)
            strv_add(failed, results->tests[i].id);
    for (size_t i = 0; !ids && i < before->count; i++)
        if (before->tests[i].group && before->tests[i].status != TEST_ERROR &&
            before->tests[i].status >= TEST_PASSED &&
            results_status(results, before->tests[i].id) < TEST_PASSED)
            strv_add(failed, before->tests[i].id);
}

int session_retest(struct session *session, const struct runner *runner, const struct strv *ids,
                   int64_t timeout_ms, struct retest *out, struct error *err)
{
    /* Python takes cached code for current after an edit of the same size in the same second. */
    static const char *const env[] = {"PYTHONDONTWRITEBYTECODE=1", NULL};
    const struct criteria *criteria = &session->task.criteria;
    *out = (struct retest){.passed = true};
    session->verifier.patch = NULL;
    if (setup_base(&session->verifier, err) < 0 || baseline_run(&session->verifier, err) < 0)
        return -1;
    AUTO_ERROR down = {0};
    if (services_keep_up(&criteria->services, runner, &down) < 0 && down.code != SERVICES_DOWN)
        return error_move(err, &down);
    for (size_t i = 0; i < criteria->check_count; i++) {
        const struct check *check = &criteria->checks[i];
        AUTO_STRV own = {0};
        for (size_t j = 0; ids && j < ids->len; j++)
            if (results_find(&check->before, ids->items[j]) || streq(ids->items[j], check->command))
                strv_add(&own, ids->items[j]);
        if (check->dormant || (ids && !own.len && !check_is(check, "build")))
            continue;
        struct check_request request = {timeout_ms ?: session->verifier.timeout_ms,
                                        own.len ? &own : NULL, &check->before, .env = env};
        AUTO_RESULTS results = {0};
        if (check_run(runner, check, &request, &results, err) < 0)
            return -1;
        list_failed(check, request.ids, &results, &out->failed);
        if (out->passed) {
            runner_free_run(&out->run);
            results_explain(&results, request.ids, runner, &out->run);
        }
        out->passed = !out->failed.len;
    }
    return 0;
}

void session_free_retest(struct retest *retest)
{
    strv_free(&retest->failed);
    runner_free_run(&retest->run);
}

static void note_path(struct session *session, const char *named)
{
    const struct workspace *workspace = box_workspace(session->box);
    AUTO_FREE char *absolute = path_absolute(workspace->cwd, replica_strip_root(named));
    const char *path = path_below(absolute, workspace->root);
    if (path)
        strv_add_unique(&session->task.criteria.written, path);
}

void session_note_written(struct session *session, const cJSON *arguments)
{
    static const char *const headers[] = {
        "+++ ", "+++ b/", "rename to ", "*** Add File: ", "*** Update File: ", "*** Move to: "};
    const char *patch = json_get_string(arguments, "patch") ?: "";
    AUTO_STRV lines = {0};
    strv_split(&lines, patch, strlen(patch), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        lines.items[i][strcspn(lines.items[i], "\t\r")] = '\0';
        for (size_t j = 0; j < ARRAY_LEN(headers); j++)
            if (text_after(lines.items[i], headers[j]))
                note_path(session, text_after(lines.items[i], headers[j]));
    }
    if (json_get_string(arguments, "path"))
        note_path(session, json_get_string(arguments, "path"));
}

void session_add_usage(cJSON *event, const struct llm_usage *usage)
{
    report_add_count(event, "input_tokens", usage->input_tokens);
    report_add_count(event, "cached_tokens", usage->cached_tokens);
    report_add_count(event, "output_tokens", usage->output_tokens);
    json_add(event, "cost_usd",
             usage->cost_usd < 0 ? cJSON_CreateNull() : cJSON_CreateNumber(usage->cost_usd));
}
