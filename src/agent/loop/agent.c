#include "agent/loop/agent.h"

#include "agent/loop/attempts.h"
#include "agent/loop/finish.h"
#include "agent/loop/loop.h"
#include "agent/loop/prepare.h"
#include "agent/tools/logs.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>

enum {
    DEFAULT_TOKENS = 5000000,
    DEFAULT_COST_USD = 5,
    DEFAULT_TIME_MS = 60 * 60 * 1000,
};

static void apply_options(struct session *session, const struct agent_options *given)
{
    struct agent_options *options = &session->options;
    *options = *given;
    options->max_tokens = given->max_tokens ?: DEFAULT_TOKENS;
    options->max_cost = given->max_cost > 0 ? given->max_cost : DEFAULT_COST_USD;
    session->deadline = clock_deadline(given->policy->limits.timeout_ms ?: DEFAULT_TIME_MS);

    session->work_policy = *given->policy;
    session->work_policy.limits.timeout_ms = 0;
}

static const char *working_folder(const struct box *box)
{
    return path_below(box_workspace(box)->cwd, box_workspace(box)->root);
}

/* What an unverified task did to tests or behind the diff must not become part of the starting
 * state of the task that comes straight after it. */
static void inherit(struct task *task, const struct task *last, struct box *box)
{
    if (!last->prepared || outcome_find(last->outcome) >= OUTCOME_UNPROVEN)
        return;
    bool follows = last->outcome ? box_head(box) == last->head : box_head(box) >= last->head;
    int64_t origin = last->inherited ? last->origin : last->ready;
    if (!follows || origin == box_head(box) || !task_has_snapshots(last, box))
        return;
    task->inherited = true;
    task->origin = origin;
    task->criteria.began_empty = last->criteria.began_empty;
    task->criteria.had_tests = last->criteria.had_tests;
    strv_extend(&task->criteria.written, &last->criteria.written);
    /* Detecting them again would go by manifests that the last task may have changed. */
    if (!last->criteria.checks_given && !last->criteria.began_empty && streq(last->cwd, task->cwd))
        for (size_t i = 0; i < last->criteria.check_count; i++)
            criteria_copy_check(&task->criteria, &last->criteria.checks[i]);
}

static int begin_task(struct session *session, struct box *box, struct error *err)
{
    AUTO_LISTING held = {0};
    if (!session->options.keep_changes && listing_read(box, BOX_PRESENT, &held, err) < 0)
        return -1;
    if (held.paths.len) {
        AUTO_FREE char *names = listing_name_some(&held.paths, 3);
        error_usage(err, "the box '%s' holds changes that were not applied: %s", box_name(box),
                    names);
        return error_hint(err, "build on them with --continue, or go on with the last task with "
                               "--resume;\nor first 'cordon apply' or 'cordon discard' them, or "
                               "use another box with -b NAME");
    }
    struct task *task = &session->task;
    task_init(task);
    task->cwd = xstrdup(working_folder(box));
    task->origin = task->ready = box_head(box);
    task->attempts = session->options.attempts > 1 ? session->options.attempts : 0;
    AUTO_TASK last = {0};
    if (task_load_latest(box, &last, NULL) == 0) {
        inherit(task, &last, box);
        attempts_report_boxes(session->report, box, &last, "the last task's");
    }
    AUTO_FREE char *logs = logs_folder(box);
    return fs_remove_tree(AT_FDCWD, logs, err);
}

static int resume_task(struct session *session, struct box *box, struct buf *opening,
                       struct error *err)
{
    struct task *task = &session->task;
    const struct agent_options *options = &session->options;
    if (task_load_latest(box, task, err) < 0) {
        if (err->code == ENOENT)
            error_usage(err, "the box '%s' has no task to resume", box_name(box));
        return error_hint(err, "start a task with 'cordon agent TASK'");
    }
    if (!streq(task->cwd, working_folder(box))) {
        AUTO_FREE char *folder = path_join(box_workspace(box)->root, task->cwd);
        error_usage(err, "the task began in %s", folder);
        return error_hint(err, "resume it from there, or name that folder with -C");
    }
    if (!task_has_snapshots(task, box)) {
        error_usage(err, "the snapshot that the task began from is gone");
        return error_hint(err, "start a new task on these changes with --continue");
    }
    if (options->task)
        prompts_add(&session->prompts, opening, "follow-up", "text", options->task, NULL);
    else
        prompts_add(&session->prompts, opening, "resumed", NULL);
    if (options->criteria.allow_test_edits && !task->criteria.allow_test_edits)
        prompts_add(&session->prompts, opening, "test edits allowed", NULL);
    if (box_head(box) != task->head && task->attempts && task->prepared)
        report_remark(session->report,
                      "the best attempt will replace what has changed in the box since they began; "
                      "snapshot %d keeps that",
                      box_head(box));
    else if (box_head(box) != task->head)
        prompts_add(&session->prompts, opening, "box moved", NULL);
    task_set(&task->outcome, NULL);
    return 0;
}

static void redact(const void *llm, struct buf *out, const char *text, size_t len)
{
    llm_redact(llm, out, text, len);
}

static int open_model(struct session *session, struct error *err)
{
    struct task *task = &session->task;
    struct llm_settings *settings = &session->options.llm;
    bool names_server = settings->provider || settings->base_url;
    /* Another model stays on the task's server, and another server gets the task's model. */
    if (!settings->provider && (!settings->model || (!names_server && task->base_url))) {
        settings->provider = task->provider;
        settings->model = settings->model ?: task->model;
        settings->base_url = settings->base_url ?: task->base_url;
    }
    if (llm_open(settings, &session->llm, err) < 0)
        return -1;
    session->report->redact = redact;
    session->report->secrets = session->llm;
    const struct llm_info *info = llm_info(session->llm);
    if (task->server && info->is_vendors && !names_server) {
        error_usage(err, "the task ran on %s, and would now go to %s", task->server,
                    info->base_url);
        return error_hint(err, "name the server with --base-url or --provider");
    }
    task_set(&task->server, info->is_vendors ? NULL : info->base_url);
    if (settings->provider != task->provider)
        task_set(&task->provider, settings->provider);
    if (settings->model != task->model)
        task_set(&task->model, settings->model);
    if (settings->base_url != task->base_url)
        task_set(&task->base_url, settings->base_url ? info->base_url : NULL);
    return 0;
}

static void take_instructions(struct session *session)
{
    struct task *task = &session->task;
    const struct agent_options *options = &session->options;
    if (options->task) {
        AUTO_BUF text = {0};
        llm_redact(session->llm, &text, options->task, strlen(options->task));
        strv_add(&task->instructions, buf_str(&text));
    }
    criteria_take_options(&task->criteria, &options->criteria);
}

static void report_start(const struct session *session)
{
    const struct llm_info *info = llm_info(session->llm);
    cJSON *event = report_new("start");
    json_add_string(event, "task", session->task.id);
    json_add_string(event, "box", box_name(session->box));
    json_add_path(event, "folder", session->folder);
    json_add_string(event, "provider", info->provider);
    json_add_string(event, "model", info->model);
    json_add_string(event, "reason", info->reason);
    json_add_int(event, "context_tokens", info->context_tokens);
    json_add_int(event, "max_tokens", session->options.max_tokens);
    json_add(event, "max_cost_usd",
             info->priced ? cJSON_CreateNumber(session->options.max_cost) : cJSON_CreateNull());
    report_send(session->report, event);
    if (info->context_guessed)
        report_remark(session->report, "the window is a guess; --context-tokens sets it");
}

static int open_session(struct session *session, struct box *box,
                        const struct agent_options *options, struct buf *opening, struct error *err)
{
    apply_options(session, options);
    struct verifier *verifier = &session->verifier;
    verifier->criteria = &session->task.criteria;
    verifier->instructions = &session->task.instructions;
    if (prompts_load(&session->prompts, err) < 0 ||
        verifier_init(verifier, options->policy, &options->criteria, err) < 0 ||
        (options->resume ? resume_task(session, box, opening, err)
                         : begin_task(session, box, err)) < 0 ||
        open_model(session, err) < 0)
        return -1;
    take_instructions(session);
    AUTO_FREE char *folder = task_folder(box, session->task.id);
    if (session_enter(session, box, folder, err) < 0 || toolbox_start(session->tools, err) < 0)
        return -1;
    /* Starting a jail may bring the box's repository up to date with the host's. */
    if (!options->resume && !session->task.inherited)
        session->task.origin = session->task.ready = box_head(box);
    if (patch_open_origin(box, (int)session->task.origin, &verifier->origin, err) < 0 ||
        session_save(session, err) < 0)
        return -1;
    return task_publish(&session->task, box, err);
}

int agent_run(struct box *box, const struct agent_options *options, struct report *report,
              struct error *err)
{
    CLEANUP(session_free) struct session session = {.report = report};
    AUTO_BUF opening = {0};
    if (open_session(&session, box, options, &opening, err) < 0)
        return -1;
    report_start(&session);
    /* The checks may take minutes, which a server that is down should not cost. */
    int worked = llm_check_reachable(session.llm, err) < 0 ? -1 : prepare_task(&session, err);
    cJSON *result = NULL;
    if (worked == 0 && !session.ended && session.task.attempts)
        worked = attempts_run(&session, buf_str(&opening), &result, err);
    else if (worked == 0 && !session.ended)
        worked = loop_run(&session, buf_str(&opening), err);
    if (!result)
        result = finish_task(&session, worked, err);
    attempts_report_boxes(report, box, &session.task, "the");
    AUTO_ERROR unpublished = {0};
    if (task_publish(&session.task, box, &unpublished) < 0 ||
        (json_get_int(result, "files_changed", 0) > 0 &&
         verdict_record(box, result, &session.task.criteria, &unpublished) < 0))
        report_remark(report, "%s", unpublished.message);
    finish_add_next(&session, result);
    report_send(report, result);
    return (int)session.outcome;
}

void agent_report_failure(struct report *report, const struct error *err)
{
    report_send(report, verdict_new_result(OUTCOME_ERROR, err->message, NULL, NULL));
}
