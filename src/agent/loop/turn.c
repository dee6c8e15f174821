#include "agent/loop/attempts.h"
#include "agent/loop/finish.h"
#include "agent/loop/loop.h"
#include "agent/loop/prepare.h"
#include "agent/loop/rewind.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "host/box/changed.h"

enum { DEFAULT_TIME_MS = 60 * 60 * 1000 };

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

/* The person may have edited their files since the last turn, so no result of a check is kept. */
static void forget_last_turn(struct session *session)
{
    struct criteria *criteria = &session->task.criteria;
    FOR_EACH(check, criteria->checks, criteria->check_count)
        results_free(&check->before);
    runner_free_run(&session->baseline);
    verdict_free(&session->verdict);
    session->progress = (struct progress){0};
    session->ended = false;
    task_set(&session->task.outcome, NULL);
}

/* Lets later verdicts go by another starting state, whose checks are found anew. */
static int start_from(struct session *session, int64_t origin, struct error *err)
{
    struct task *task = &session->task;
    struct verifier *verifier = &session->verifier;
    /* A set-up takes long, so it stands while its starting state and its dependencies do. */
    if (origin != task->origin || verifier->changed.box) {
        verifier_drop_prepared(&verifier->changed);
        verifier_drop_prepared(&verifier->base);
        session->is_set_up = false;
    }
    task->origin = origin;
    task->ready = box_head(session->box);
    task->prepared = task->inherited = session->owes_verdict = false;
    if (!task->criteria.checks_given)
        criteria_remove_checks(&task->criteria);
    strv_free(&task->tried);
    patch_free(&session->patch);
    return session_open_origin(session, err);
}

/* An apply moves the patch to the host, below every snapshot. The head would also hold what the
 * model did behind the patch, so it replaces an outdated origin only after a verdict has passed. */
static int follow_box(struct session *session, bool passed, struct error *err)
{
    struct task *task = &session->task;
    AUTO_LISTING held = {0};
    if (toolbox_snapshot(session->tools, "background work", err) < 0)
        return -1;
    bool is_new = !session->turns && !session->options.resume;
    if (is_new || box_head(session->box) == task->head)
        return 0;
    prompts_add(&session->prompts, &session->news, "box moved", NULL);
    if (listing_read(session->box, BOX_PRESENT, &held, err) < 0)
        return -1;
    if (held.paths.len)
        return 0;
    bool is_outdated = session->verifier.origin.listing.paths.len;
    return start_from(session,
                      !is_outdated ? task->origin
                      : passed     ? box_head(session->box)
                                   : BOX_BASE,
                      err);
}

static int begin_turn(struct session *session, const struct agent_turn *turn, struct error *err)
{
    struct task *task = &session->task;
    struct runner *runner = toolbox_runner(session->tools);
    const struct agent_options *options = &session->options;
    runner->cancel_fd = options->cancel_fd;
    runner->deadline = session->deadline =
        clock_deadline(options->policy->limits.timeout_ms ?: DEFAULT_TIME_MS);
    session->turn = turn;
    if (!turn->text && !task->instructions.len)
        return error_usage(err, "every turn of the task was undone; give an instruction");
    enum outcome last = outcome_find(task->outcome);
    forget_last_turn(session);
    if (options->person && (follow_box(session, last >= OUTCOME_UNPROVEN, err) < 0 ||
                            session_signature(session, &session->signature, err) < 0))
        return -1;
    session->owes_verdict |= !session->turns && last <= OUTCOME_BUDGET && session->signature;
    bool instructs = turn->text && turn->kind != AGENT_COMPACT;
    AUTO_FREE char *words =
        instructs ? xasprintf("%s%s", turn->kind == AGENT_COMMAND ? "!" : "", turn->text) : NULL;
    AUTO_JSON *mark = instructs ? rewind_mark(session, words) : NULL;
    if (instructs && turn->kind != AGENT_COMMAND)
        rewind_forget_redo(session);
    if (instructs)
        session_add_instruction(session, words);
    if (!session->turns)
        session_reset_room(session);
    if (session_save(session, err) < 0 || task_publish(task, session->box, err) < 0)
        return -1;
    if (!session->turns++)
        report_start(session);
    if (mark)
        (options->person ? report_send : report_keep)(session->report, TAKE(mark));
    return 0;
}

static void add_opening(struct session *session, struct buf *opening)
{
    const struct agent_turn *turn = session->turn;
    const struct prompts *prompts = &session->prompts;
    if (!session->options.person && turn->text)
        prompts_add(prompts, opening, "follow-up", "text", turn->text, NULL);
    else if (!session->options.person)
        prompts_add(prompts, opening, "resumed", NULL);
    if (turn->kind > AGENT_PLAN)
        return;
    if (session->news.len)
        prompts_add(prompts, opening, "words", "text", session->news.data, NULL);
    buf_truncate(&session->news, 0);
    if (turn->kind == AGENT_PLAN)
        prompts_add(prompts, opening, "planning", "text", turn->text, NULL);
    else if (session->options.person)
        prompts_add(prompts, opening, "words", "text", turn->text, NULL);
}

/* The task's own box and jail wait meanwhile, so not even a kill can leave a plan's changes there.
 */
static int plan(struct session *session, const char *opening, struct error *err)
{
    AUTO_BOX *fork = NULL;
    if (session_scan(session, err) < 0 ||
        box_fork(session->box, box_head(session->box), NULL, &fork, err) < 0)
        return -1;
    struct box *box = session->box;
    struct toolbox *tools = TAKE(session->tools);
    struct strv publish = session->work_policy.publish;
    int64_t room = session->room;
    size_t hosts = session->work_policy.allow.len;
    bool has_servers = session->has_servers;
    session->work_policy.publish = (struct strv){0};
    AUTO_FREE char *folder = xstrdup(session->folder);
    int worked = session_enter(session, fork, folder, err);
    if (worked == 0) {
        session_limit_room(session, room);
        worked = loop_run(session, opening, err);
    }
    toolbox_free(&session->tools);
    patch_free(&session->patch);
    session->work_policy.publish = publish;
    session->box = box;
    session->tools = tools;
    session->has_servers = has_servers;
    session->verifier.runner = toolbox_runner(tools);
    if (session->chat) {
        AUTO_BUF over = {0};
        prompts_add(&session->prompts, &over, "planned", NULL);
        llm_chat_add_user(session->chat, over.data);
    }
    /* The task's own jail does not know of a host that was allowed meanwhile. */
    if (session->work_policy.allow.len > hosts && toolbox_stop(tools, worked < 0 ? NULL : err) < 0)
        return -1;
    return worked;
}

static int work(struct session *session, cJSON **result, struct error *err)
{
    /* The checks may take minutes, which a server that is down should not cost. */
    if ((!session->options.person && llm_check_reachable(session->llm, err) < 0) ||
        prepare_task(session, err) < 0)
        return -1;
    if (session->ended)
        return 0;
    AUTO_BUF opening = {0};
    add_opening(session, &opening);
    if (session->turn->kind == AGENT_PLAN)
        return plan(session, buf_str(&opening), err);
    if (session->task.attempts)
        return attempts_run(session, buf_str(&opening), result, err);
    /* What the person does before the model has done anything, such as an install, is no part of
     * the model's work. */
    bool is_untouched = box_head(session->box) == session->task.origin && !session->task.inherited;
    if (loop_run(session, buf_str(&opening), err) < 0)
        return -1;
    if (session->turn->kind != AGENT_COMMAND || !is_untouched ||
        box_head(session->box) == session->task.origin)
        return 0;
    return session_scan(session, err) ?: start_from(session, box_head(session->box), err);
}

/* A task is judged from where it began, and `diff` also shows what the box held by then. */
static void add_unjudged(const struct session *session, cJSON *result)
{
    AUTO_LISTING earlier = {0};
    listing_read(session->box, (int)session->task.origin, &earlier, NULL);
    cJSON *list = earlier.paths.len ? json_add_array(result, "unjudged") : NULL;
    FOR_EACH(path, earlier.paths.items, earlier.paths.len)
        json_add_path(list, NULL, *path);
}

int agent_turn(struct session *session, const struct agent_turn *turn, struct error *err)
{
    struct report *report = session->report;
    struct box *box = session->box;
    if (begin_turn(session, turn, err) < 0)
        return -1;
    cJSON *result = NULL;
    int before = box_head(box), worked = work(session, &result, err);
    if (!result)
        result = finish_task(session, worked, err);
    /* A look at the files after /undo must not cost the way back. */
    AUTO_STRV written = {0};
    if (turn->kind == AGENT_COMMAND &&
        (box_changed_files(box, before, box_head(box), &written, NULL) < 0 || written.len))
        rewind_forget_redo(session);
    attempts_report_boxes(report, box, &session->task, "the");
    /* A question leaves the verdict on the patch standing. */
    bool records =
        json_get_int(result, "files_changed", 0) > 0 && json_get_bool(result, "changed", true);
    AUTO_ERROR unpublished = {0};
    if (records && session->outcome >= OUTCOME_UNPROVEN)
        add_unjudged(session, result);
    if (task_publish(&session->task, box, &unpublished) < 0 ||
        (records && verdict_record(box, result, &session->task.criteria, session->options.policy,
                                   &unpublished) < 0))
        report_remark(report, "%s", unpublished.message);
    if (!session->options.person)
        finish_add_next(session, result);
    else if (session->outcome == OUTCOME_INTERRUPTED && turn->kind == AGENT_WORK)
        prompts_add(&session->prompts, &session->news, "interrupted", NULL);
    report_send(report, result);
    session->turn = NULL;
    return (int)session->outcome;
}
