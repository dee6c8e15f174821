#include "agent/loop/agent.h"

#include "agent/events/journal.h"
#include "agent/loop/attempts.h"
#include "agent/tools/logs.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

enum { DEFAULT_TOKENS = 5000000, DEFAULT_COST_USD = 5 };

static void apply_options(struct session *session, const struct agent_options *given)
{
    struct agent_options *options = &session->options;
    *options = *given;
    options->max_tokens = given->max_tokens ?: DEFAULT_TOKENS;
    options->max_cost = given->max_cost > 0 ? given->max_cost : DEFAULT_COST_USD;

    session->work_policy = *given->policy;
    session->work_policy.limits.timeout_ms = 0;
    session->work_policy.asks_for_hosts = given->person;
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
    AUTO_FREE char *names = listing_name_some(&held.paths, 3);
    if (held.paths.len && session->options.person) {
        report_remark(session->report, "building on the changes in the box: %s", names);
    } else if (held.paths.len) {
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
    /* Nor may a stranger's changes, which the set-up would then run with its hosts. */
    if (verdict_is_imported(box)) {
        task->inherited = task->criteria.had_tests = true;
        task->origin = BOX_BASE;
    }
    AUTO_FREE char *logs = logs_folder(box);
    return fs_remove_tree(AT_FDCWD, logs, err);
}

static int resume_task(struct session *session, struct box *box, struct error *err)
{
    struct buf *opening = &session->news;
    struct task *task = &session->task;
    const struct agent_options *options = &session->options;
    if ((options->task_id ? task_load_by_id(box, options->task_id, task, err)
                          : task_load_latest(box, task, err)) < 0) {
        if (err->code == ENOENT && !options->task_id)
            error_usage(err, "the box '%s' has no task to resume", box_name(box));
        return error_hint(err, "start a task with 'cordon agent TASK'");
    }
    if (!streq(task->cwd, working_folder(box))) {
        AUTO_FREE char *folder = path_join(box_workspace(box)->root, task->cwd);
        error_usage(err, "the task began in %s", folder);
        return error_hint(err, "resume it from there, or name that folder with -C");
    }
    if (options->person && task->attempts)
        return error_usage(err, "the task's attempts have not ended; finish them with --resume");
    if (!task_has_snapshots(task, box)) {
        error_usage(err, "the snapshot that the task began from is gone");
        return error_hint(err, "start a new task on these changes with --continue");
    }
    if (options->criteria.allow_test_edits && !task->criteria.allow_test_edits)
        prompts_add(&session->prompts, opening, "test edits allowed", NULL);
    if (box_head(box) != task->head && task->attempts && task->prepared)
        report_remark(session->report,
                      "the best attempt will replace what has changed in the box since they began; "
                      "snapshot %d keeps that",
                      box_head(box));
    else if (box_head(box) != task->head && !options->person)
        prompts_add(&session->prompts, opening, "box moved", NULL);
    return 0;
}

int agent_set_model(struct session *session, const struct llm_settings *wanted, struct error *err)
{
    struct task *task = &session->task;
    struct llm_settings chosen = *wanted, *settings = &chosen;
    struct llm *llm = NULL;
    bool names_server = settings->provider || settings->base_url;
    /* Another model stays on the task's server, and another server gets the task's model. */
    if (!settings->provider && (!settings->model || (!names_server && task->base_url))) {
        settings->provider = task->provider;
        settings->model = settings->model ?: task->model;
        settings->base_url = settings->base_url ?: task->base_url;
    }
    if (llm_open(settings, &llm, err) < 0)
        return -1;
    const struct llm_info *info = llm_info(llm);
    if (task->server && info->is_vendors && !names_server) {
        error_usage(err, "the task ran on %s, and would now go to %s", task->server,
                    info->base_url);
        llm_close(llm);
        return error_hint(err, "name the server with --base-url or --provider");
    }
    session_close_chat(session);
    llm_close(session->llm);
    session->llm = llm;
    session->report->secrets = llm_unstored(llm);
    session->options.llm = chosen;
    if (session->tools)
        session_reset_room(session);
    task_set(&task->server, info->is_vendors ? NULL : info->base_url);
    if (settings->provider != task->provider)
        task_set(&task->provider, settings->provider);
    if (!task->model || settings->model != task->model)
        task_set(&task->model, settings->model ?: info->model);
    if (settings->base_url != task->base_url)
        task_set(&task->base_url, settings->base_url ? info->base_url : NULL);
    return 0;
}

/* Returns a descriptor that keeps other agents out of the box, whose tasks and logs are one's. */
static int claim_box(const struct box *box, struct error *err)
{
    AUTO_FD fd = open(box_folder(box), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd_take(&fd);
    if (errno != EWOULDBLOCK)
        return error_sys(err, "cannot lock %s", box_folder(box));
    error_code(err, EBUSY, "box '%s' is busy: another agent is at work in it", box_name(box));
    return error_hint(err,
                      "use another box with -b NAME, or copy this one with 'cordon fork NAME'");
}

int agent_open(struct box *box, const struct agent_options *options, struct report *report,
               struct session **out, struct error *err)
{
    AUTO_AGENT *session = xcalloc(1, sizeof(*session));
    struct task *task = &session->task;
    struct verifier *verifier = &session->verifier;
    session->report = report;
    apply_options(session, options);
    verifier->criteria = &task->criteria;
    verifier->instructions = &task->instructions;
    if (options->attempts > 1 && box_own(box, err) < 0)
        return error_wrap(err, "--attempts needs the box alone");
    if ((session->claim = claim_box(box, err)) < 0 || prompts_load(&session->prompts, err) < 0 ||
        verifier_init(verifier, options->policy, &options->criteria, err) < 0 ||
        (options->resume ? resume_task : begin_task)(session, box, err) < 0 ||
        agent_set_model(session, &options->llm, err) < 0)
        return -1;
    task->conversation |= options->person != NULL;
    criteria_take_options(&task->criteria, &options->criteria);
    if (task->criteria.imported.setup && verifier->privileged) {
        error_usage(
            err, "the set-up came with the imported file, so it cannot have --setup-allow's hosts");
        return error_hint(err, "if you trust it, give it yourself with --setup");
    }
    if (options->kept) {
        strv_free(&task->options);
        strv_extend(&task->options, options->kept);
    }
    AUTO_FREE char *folder = task_folder(box, task->id);
    if (session_enter(session, box, folder, err) < 0 || toolbox_start(session->tools, err) < 0)
        return -1;
    /* Starting a jail may bring the box's repository up to date with the host's. */
    if (!options->resume && !task->inherited)
        task->origin = task->ready = box_head(box);
    if (session_open_origin(session, err) < 0 || (report->journal = journal_open(folder, err)) < 0)
        return -1;
    *out = TAKE(session);
    return 0;
}

void agent_close(struct session **pointer)
{
    AUTO_FREE struct session *session = TAKE(*pointer);
    if (!session)
        return;
    if (session->report->journal > 0)
        fd_close(&session->report->journal);
    session_free(session);
    if (session->claim > 0)
        fd_close(&session->claim);
}

void agent_report_failure(struct report *report, const struct error *err)
{
    report_send(report, verdict_new_result(OUTCOME_ERROR, err->message, NULL, NULL));
}
