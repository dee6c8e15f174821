#include "agent/loop/loop.h"

#include "agent/loop/briefing.h"
#include "agent/loop/guide.h"
#include "agent/loop/notes.h"
#include "agent/loop/person.h"
#include "agent/loop/recovery.h"
#include "common/base/fs.h"
#include "common/base/interrupt.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/replica/replica.h"

#include <inttypes.h>

#define FAILED_MARK " (failed)"

enum {
    MAX_USELESS_REPLIES = 3,
    MAX_RECENT = 20,
    WORDS_BYTES = 240,
    MAX_OVERFLOWS = 3,
    MAX_FUMBLES = 4,
    MAX_STEP_PATCH = 256 << 10,
    PERSONS_COMMAND_S = 3600
};

struct loop {
    struct session *session;
    struct budget budget;

    bool has_called; /* a call of the model's has worked */
    int fumbles;     /* replies since then; one without any call counts twice */
    int useless_replies;
    int overflows;
    bool fresh;        /* the conversation has had no reply yet */
    struct buf unread; /* what the model was told since its last reply */
    struct claims claims;

    int state_snapshot;
    uint64_t state;
};

static void free_loop(struct loop *loop)
{
    buf_free(&loop->unread);
}

static int refresh_state(struct loop *loop, struct error *err)
{
    struct session *session = loop->session;
    if (loop->state_snapshot == box_head(session->box))
        return 0;
    loop->state_snapshot = box_head(session->box);
    return patch_fingerprint(&session->verifier.roles, session->box, loop->state_snapshot,
                             &loop->state, err);
}

static void tell(struct loop *loop, const char *text)
{
    if (!*text)
        return;
    llm_chat_add_user(loop->session->chat, text);
    buf_printf(&loop->unread, "%s\n", text);
}

/* `recap` is the model's own summary, or NULL. */
static int compact(struct loop *loop, const char *recap, struct error *err)
{
    struct session *session = loop->session;
    if (refresh_state(loop, err) < 0)
        return -1;
    const char *stall =
        progress_note_compaction(&session->progress, loop->state, session->task.steps);
    if (stall) {
        session_end(session, OUTCOME_STUCK, "%s; a larger --context-tokens may help", stall);
        return 0;
    }
    int64_t before = llm_chat_tokens(session->chat);
    bool began = session->task.steps || session->options.person;
    if (briefing_start(session, began ? buf_str(&loop->unread) : NULL, recap, err) < 0)
        return -1;
    loop->fresh = true;
    cJSON *event = report_new("compaction");
    json_add_int(event, "from_tokens", before);
    json_add_int(event, "to_tokens", llm_chat_tokens(session->chat));
    report_send(session->report, event);
    return 0;
}

static int handle_overflow(struct loop *loop, const struct llm_reply *reply, struct error *err)
{
    struct session *session = loop->session;
    if (++loop->overflows >= MAX_OVERFLOWS) {
        error_set(err, "the task does not fit the model's window: %s", reply->detail ?: "overflow");
        return error_hint(err, "shorten the task, or give the model a larger window");
    }
    session_limit_room(session, llm_chat_tokens(session->chat) * (loop->fresh ? 2 : 3) / 4);
    runner_free_run(&session->baseline);
    return compact(loop, NULL, err);
}

static int handle_useless(struct loop *loop, const char *nudge, const char *what)
{
    AUTO_BUF message = {0};
    prompts_add(&loop->session->prompts, &message, nudge, NULL);
    tell(loop, buf_str(&message));
    report_remark(loop->session->report, "the reply was %s", what);
    if (++loop->useless_replies >= MAX_USELESS_REPLIES)
        session_end(loop->session, OUTCOME_STUCK, "reply after reply was %s", what);
    return 0;
}

static void report_problems(struct session *session)
{
    AUTO_STRV problems = {0};
    toolbox_take_problems(session->tools, &problems);
    for (size_t i = 0; i < problems.len; i++)
        report_remark(session->report, "%s", problems.items[i]);
}

/* Returns the call's id, which the caller frees. */
static char *report_call(struct session *session, const char *name, const cJSON *arguments,
                         const char *summary)
{
    char *id = fs_random_name(12);
    cJSON *event = report_new("call");
    json_add_string(event, "id", id);
    json_add_string(event, "name", name);
    json_add_string(event, "summary", summary);
    json_add(event, "arguments", arguments ? cJSON_Duplicate(arguments, true) : cJSON_CreateNull());
    report_send(session->report, event);
    return id;
}

/* `before` is the box's head from before the call. */
static void report_answer(struct session *session, const char *id, const char *name, int before,
                          const struct tool_answer *answer)
{
    cJSON *event = report_new("answer");
    json_add_string(event, "id", id);
    json_add_string(event, "name", name);
    json_add_bool(event, "failed", answer->failed);
    json_add_string(event, "text", answer->text);
    report_add_count(event, "snapshot", answer->snapshot ?: -1);
    if (session->options.person && answer->snapshot) {
        AUTO_FREE char *from = before ? xasprintf("--from=%d", before) : xstrdup("--from=base");
        AUTO_FREE char *to = xasprintf("--to=%d", answer->snapshot);
        AUTO_BUF patch = {0};
        listing_read_patch(session->box, (const char *[]){from, to, "--held", "--no-renames", NULL},
                           MAX_STEP_PATCH, &patch, NULL);
        json_add_bytes(event, "patch", buf_str(&patch), patch.len);
    }
    report_send(session->report, event);
}

static void answer_call(struct loop *loop, const char *summary, const struct tool_answer *answer)
{
    struct session *session = loop->session;
    AUTO_BUF text = {0};
    llm_redact(session->llm, &text, answer->text, strlen(answer->text));
    llm_chat_add_result(session->chat, buf_str(&text), answer->failed);
    if (answer->picture.type)
        llm_chat_add_picture(session->chat, summary, answer->picture.type, answer->picture.base64);
    report_problems(session);
    buf_printf(&loop->unread, "%s:\n%s\n", summary, buf_str(&text));
    AUTO_FREE char *line = xasprintf("%s%s", summary, answer->failed ? FAILED_MARK : "");
    task_remember(&session->task.recent, MAX_RECENT, line);
}

static void show_plan(struct session *session, const cJSON *arguments)
{
    cJSON *event = report_new("plan");
    cJSON *steps = json_add_array(event, "steps");
    for (const cJSON *given = json_first(arguments, "plan"); given; given = given->next) {
        const char *status = json_get_string(given, "status");
        cJSON *step = json_add_object(steps, NULL);
        json_add_string(step, "text",
                        json_get_string(given, "step") ?: cJSON_GetStringValue(given) ?: "");
        bool begun = text_is_among(status, (const char *[]){"in_progress", "completed", NULL});
        json_add_string(step, "status", begun ? status : "pending");
    }
    report_send(session->report, event);
    AUTO_BUF shown = {0};
    prompts_add(&session->prompts, &shown, "plan shown", NULL);
    llm_chat_add_result(session->chat, shown.data, false);
}

/* Returns the reason for a stall, or NULL. */
static const char *watch_call(struct loop *loop, const struct llm_call *call,
                              const struct tool_answer *answer)
{
    struct session *session = loop->session;
    AUTO_BUF asked = {0};
    buf_add_str(&asked, call->name);
    if (call->arguments)
        json_print(&asked, call->arguments);
    uint64_t parts[] = {hash_bytes(asked.data, asked.len),
                        failures_signature(toolbox_runner(session->tools)->rules, answer->text,
                                           strlen(answer->text))};
    const char *reason =
        progress_note_call(&session->progress, hash_bytes(parts, sizeof(parts)), loop->state);
    if (reason || !answer->judges)
        return reason;
    return progress_note_failure(&session->progress, answer->failure, loop->state);
}

static int make_call(struct loop *loop, const struct llm_call *call, const char **stall,
                     struct error *err)
{
    struct session *session = loop->session;
    if (session->task.conversation && streq(call->name, BRIEFING_PLAN_TOOL)) {
        show_plan(session, call->arguments);
        return 0;
    }
    AUTO_FREE char *summary = toolbox_describe(call->name, call->arguments);
    AUTO_FREE char *id = report_call(session, call->name, call->arguments, summary);
    int before = box_head(session->box);
    struct tool_answer answer = {.failed = true};
    if (!call->arguments)
        answer.text = xstrdup(call->problem);
    else if (toolbox_call(session->tools, call->name, call->arguments, &answer, err) < 0)
        return -1;
    if (!answer.failed || answer.judges || answer.snapshot) {
        loop->has_called = true;
        loop->fumbles = 0;
    }
    if (answer.wrote && session->turn->kind == AGENT_WORK)
        session_note_written(session, call->arguments);
    answer_call(loop, summary, &answer);
    report_answer(session, id, call->name, before, &answer);
    int refreshed = refresh_state(loop, err);
    *stall = watch_call(loop, call, &answer);
    free(answer.text);
    free(answer.picture.base64);
    return refreshed;
}

static int add_notes_for(struct loop *loop, const char *named, const char *base,
                         struct buf *message, struct error *err)
{
    AUTO_FREE char *absolute = path_absolute(base, replica_strip_root(named));
    AUTO_FREE char *parent = path_parent(absolute);
    const char *folder = path_below(parent, box_workspace(loop->session->box)->root);
    return folder ? notes_add(loop->session, folder, &loop->session->noted, message, err) : 0;
}

/* A folder's notes come when a file in it is first opened or changed. */
static int add_new_notes(struct loop *loop, const struct llm_reply *reply, struct buf *message,
                         struct error *err)
{
    const struct workspace *workspace = box_workspace(loop->session->box);
    const struct strv *written = &loop->session->task.criteria.written;
    for (size_t i = 0; i < reply->call_count; i++) {
        const char *path = json_get_string(reply->calls[i].arguments, "path");
        if (path && add_notes_for(loop, path, workspace->cwd, message, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < written->len; i++)
        if (add_notes_for(loop, written->items[i], workspace->root, message, err) < 0)
            return -1;
    return 0;
}

static int make_calls(struct loop *loop, const struct llm_reply *reply, struct buf *message,
                      struct error *err)
{
    struct session *session = loop->session;
    const char *stall = NULL;
    for (size_t i = 0; i < reply->call_count && !stall; i++)
        if (session_must_stop(session) || make_call(loop, &reply->calls[i], &stall, err) < 0)
            return session->ended ? 0 : -1;
    if (!stall)
        return person_offer_hosts(session, message, err)
                   ?: toolbox_add_diagnostics(session->tools, message, err);
    AUTO_BUF skipped = {0};
    prompts_add(&session->prompts, &skipped, "not run", NULL);
    while (llm_chat_open_calls(session->chat))
        llm_chat_add_result(session->chat, buf_str(&skipped), true);
    return recovery_stall(session, stall, message, err);
}

static void keep_words(struct task *task, const char *text)
{
    text += strspn(text, " \t\r\n");
    if (!*text)
        return;
    free(task->last_words);
    task->last_words = xstrndup(text, text_utf8_cut(text, strlen(text), WORDS_BYTES));
    for (char *newline = task->last_words; (newline = strchr(newline, '\n'));)
        *newline = ' ';
}

static int handle_complete(struct loop *loop, const struct llm_reply *reply, struct error *err)
{
    struct session *session = loop->session;
    loop->useless_replies = loop->overflows = 0;
    loop->fumbles += reply->call_count ? 1 : MAX_FUMBLES / 2;
    loop->fresh = false;
    buf_truncate(&loop->unread, 0);
    keep_words(&session->task, reply->text);
    for (size_t i = 0; i < reply->call_count; i++)
        toolbox_translate(session->tools, &reply->calls[i].name, reply->calls[i].arguments);
    AUTO_BUF message = {0};
    if (session_save(session, err) < 0 || refresh_state(loop, err) < 0 ||
        (reply->call_count && make_calls(loop, reply, &message, err) < 0))
        return -1;
    /* A model that is done, by words that the person has since added to, is not done. */
    int steered = person_take_words(session, &message, err);
    if (steered < 0 ||
        (!steered && !reply->call_count &&
         recovery_judge_claim(session, &loop->claims, loop->state, reply->text, &message, err) < 0))
        return -1;
    if (!session->ended && add_new_notes(loop, reply, &message, err) < 0)
        return -1;
    tell(loop, buf_str(&message));
    return 0;
}

static void on_text(void *data, const char *text, size_t len)
{
    report_text(((struct session *)data)->report, false, text, len);
}

static void on_reasoning(void *data, const char *text, size_t len)
{
    struct report *report = ((struct session *)data)->report;
    report_text(report, true, len ? text : "\n", len ?: report->mid_line);
}

static bool means_tool(void *data, const char *name)
{
    AUTO_FREE char *copy = xstrdup(name);
    return toolbox_translate(((struct session *)data)->tools, &copy, NULL);
}

static void on_retry(void *data, const char *why, int64_t wait_ms)
{
    AUTO_FREE char *wait = units_format_duration(wait_ms);
    report_remark(((struct session *)data)->report, "%s; trying again in %s", why, wait);
}

static void on_warning(void *data, const char *text)
{
    report_remark(((struct session *)data)->report, "%s", text);
}

static bool is_cancelled(void *data)
{
    return interrupt_seen(((struct session *)data)->options.cancel_fd);
}

static struct llm_listener quiet_listener(struct session *session)
{
    return (struct llm_listener){.retry = on_retry,
                                 .warning = on_warning,
                                 .cancelled = is_cancelled,
                                 .deadline = session->deadline,
                                 .data = session};
}

static int ask(struct loop *loop, struct llm_reply *reply, struct error *err)
{
    struct session *session = loop->session;
    struct task *task = &session->task;
    cJSON *event = report_new("step");
    json_add_int(event, "step", task->steps + 1);
    json_add_int(event, "prompt_tokens", llm_chat_tokens(session->chat));
    session_add_usage(event, &task->usage);
    report_send(session->report, event);

    struct llm_listener listener = quiet_listener(session);
    listener.text = on_text;
    listener.reasoning = on_reasoning;
    listener.means_tool = means_tool;
    int sent = llm_chat_send(session->chat, &listener, reply, err);
    if (!budget_charge(&loop->budget, reply, sent))
        return sent;
    event = report_new("reply");
    json_add_int(event, "step", task->steps);
    json_add_string(event, "text", reply->text);
    json_add_string(event, "reasoning", reply->reasoning);
    session_add_usage(event, &reply->usage);
    report_send(session->report, event);
    return 0;
}

/* What a person said and was told is in no ledger, so the model sums it up first. */
static int recap_and_compact(struct loop *loop, const char *focus, struct error *err)
{
    struct session *session = loop->session;
    if (!session->options.person)
        return compact(loop, NULL, err);
    AUTO_BUF request = {0};
    AUTO_BUF recap = {0};
    AUTO_REPLY reply = {0};
    struct llm_listener listener = quiet_listener(session);
    prompts_add(&session->prompts, &request, "recap", "focus", focus, NULL);
    llm_chat_add_user(session->chat, request.data);
    int sent = llm_chat_send(session->chat, &listener, &reply, err);
    budget_charge(&loop->budget, &reply, sent);
    if (sent < 0 || session_must_stop(session))
        return sent;
    prompts_add_within(&recap, reply.text, session->room / 2);
    return compact(loop, recap.len ? recap.data : NULL, err);
}

static int take_step(struct loop *loop, struct error *err)
{
    struct session *session = loop->session;
    /* The margin is for the error in the estimate. */
    if (!loop->fresh && llm_chat_tokens(session->chat) > session->room * 19 / 20)
        return recap_and_compact(loop, "", err);
    AUTO_REPLY reply = {0};
    if (ask(loop, &reply, err) < 0)
        return -1;
    switch (reply.end) {
    case LLM_COMPLETE:
        return handle_complete(loop, &reply, err);
    case LLM_OVERFLOW:
        return handle_overflow(loop, &reply, err);
    case LLM_CUT_OFF:
        return handle_useless(loop, "cut off", "too long");
    case LLM_EMPTY:
        return handle_useless(loop, "empty reply", "empty");
    case LLM_REFUSED:
        session_end(session, OUTCOME_FAILED, "the model declined: %s",
                    reply.detail ?: "it gave no reason");
        return 0;
    case LLM_CANCELLED:
        return 0;
    }
    return 0;
}

/* What was said before stays as it is, since a provider may have signed it. */
static int resume(struct loop *loop, struct error *err)
{
    struct session *session = loop->session;
    AUTO_BUF told = {0};
    AUTO_BUF message = {0};
    prompts_add(&session->prompts, &message, "setting now", NULL);
    if (notes_add(session, session->task.cwd, &session->noted, &told, err) < 0 ||
        briefing_add_setting(session, &message, err) < 0)
        return -1;
    tell(loop, message.data);
    return 0;
}

/* A call that works clears a model that was trained for tools. Another must keep it up. */
static bool needs_guiding(const struct loop *loop)
{
    const struct session *session = loop->session;
    bool trained = llm_takes_tools(session->llm);
    if (session->options.mode != AGENT_MODE_AUTO || session->options.person ||
        (trained && loop->has_called) || !criteria_failed_before(&session->task.criteria))
        return false;
    if (!session->ended)
        return loop->fumbles >= MAX_FUMBLES;
    return !trained && (session->outcome == OUTCOME_STUCK ||
                        (session->outcome == OUTCOME_BLOCKED && !loop->has_called));
}

/* Edits that mend no test would only be in guided mode's way. */
static int undo_fruitless_edits(struct session *session, struct error *err)
{
    int left = box_head(session->box);
    if (left == session->task.ready)
        return 0;
    if (session_verify(session, err) < 0)
        return -1;
    if (session->verdict.outcome != OUTCOME_FAILED || session->verdict.tests.fixed.len)
        return 0;
    session->verdict.given = false;
    report_remark(session->report,
                  "the model's edits mend no test and are undone; snapshot %d keeps them", left);
    return toolbox_rollback(session->tools, (int)session->task.ready, err);
}

static int hand_over(struct loop *loop, struct error *err)
{
    struct session *session = loop->session;
    if (undo_fruitless_edits(session, err) < 0)
        return -1;
    session->ended = false;
    loop->budget.guided = true;
    report_remark(session->report,
                  "the model cannot drive the tools, so cordon goes on in guided mode, for up to "
                  "%" PRId64 " steps",
                  budget_max_steps(&loop->budget));
    return 0;
}

/* Leaves a chat that has been told all that is new. */
static int open_chat(struct loop *loop, const char *opening, struct error *err)
{
    struct session *session = loop->session;
    bool attended = session->options.person, plans = session->turn->kind == AGENT_PLAN;
    toolbox_set_earliest(session->tools, plans ? box_head(session->box) : (int)session->task.ready);
    toolbox_set_sees(session->tools, llm_info(session->llm)->sees_pictures);
    if (!session->has_servers && toolbox_add_servers(session->tools, err) < 0)
        return -1;
    session->has_servers = true;
    report_problems(session);
    if (!session->chat) {
        transcript_close(&session->transcript);
        if (transcript_open(&session->transcript, session->folder, session->llm, &session->chat,
                            err) < 0)
            return -1;
        loop->fresh = !session->chat;
        bool began = attended ? session->task.instructions.len > 1 : session->task.steps;
        if ((session->chat ? resume(loop, err)
                           : briefing_start(session, began ? "" : NULL, NULL, err)) < 0)
            return -1;
    }
    if (session->turn->kind <= AGENT_PLAN && person_attach(session, session->turn, err) < 0)
        return -1;
    if (attended || !loop->fresh)
        tell(loop, opening);
    return 0;
}

static int run_persons_command(struct loop *loop, struct error *err)
{
    struct session *session = loop->session;
    const char *command = session->turn->text;
    AUTO_JSON *arguments = cJSON_CreateObject();
    json_add_string(arguments, "command", command);
    json_add_int(arguments, "timeout", PERSONS_COMMAND_S);
    AUTO_FREE char *summary = toolbox_describe("run_command", arguments);
    AUTO_FREE char *id = report_call(session, "run_command", arguments, summary);
    int before = box_head(session->box);
    struct tool_answer answer;
    if (toolbox_call(session->tools, "run_command", arguments, &answer, err) < 0)
        return -1;
    report_answer(session, id, "run_command", before, &answer);
    AUTO_BUF message = {0};
    prompts_add(&session->prompts, &message, "user command", "command", command, "output",
                answer.text, NULL);
    free(answer.text);
    int offered = person_offer_hosts(session, &message, err);
    tell(loop, message.data);
    return offered;
}

/* Returns with the session ended, or handed over to guided mode. */
static int converse(struct loop *loop, const char *opening, struct error *err)
{
    struct session *session = loop->session;
    const struct agent_turn *turn = session->turn;
    if (open_chat(loop, opening, err) < 0 ||
        (turn->kind == AGENT_COMMAND && run_persons_command(loop, err) < 0) ||
        (turn->kind == AGENT_COMPACT && recap_and_compact(loop, turn->text, err) < 0))
        return -1;
    if (turn->kind > AGENT_PLAN && !session->ended)
        session_end(session, OUTCOME_ANSWERED, "done");
    while (!budget_is_spent(&loop->budget) && !needs_guiding(loop))
        if (take_step(loop, err) < 0 || session_save(session, err) < 0)
            return -1;
    if (needs_guiding(loop))
        return hand_over(loop, err);
    if (session->options.mode != AGENT_MODE_AUTO || loop->has_called)
        return 0;
    if (session->outcome == OUTCOME_NO_CHANGE)
        report_remark(session->report,
                      "the model called no tool, and guided mode has no failing test to steer by");
    /* In a conversation the reply may be all that was wanted, so the choice is the person's. */
    else if (session->options.person && !llm_takes_tools(session->llm) &&
             turn->kind == AGENT_WORK && !task_is_question(&session->task))
        report_remark(session->report, "this model was not trained for tools; to have it mend a "
                                       "failing test, start cordon with --mode guided");
    return 0;
}

int loop_run(struct session *session, const char *opening, struct error *err)
{
    CLEANUP(free_loop)
    struct loop loop = {
        .session = session, .budget = budget_open(session), .state_snapshot = BOX_PRESENT};
    for (size_t i = 0; i < session->task.recent.len; i++)
        loop.has_called |= !text_ends_with(session->task.recent.items[i], FAILED_MARK);
    if (session->options.person)
        loop.budget.guided &=
            session->turn->kind == AGENT_WORK && !task_is_question(&session->task);
    if (!loop.budget.guided && converse(&loop, opening, err) < 0)
        return -1;
    if (session->ended)
        return 0;
    struct llm_listener listener = quiet_listener(session);
    return guide_run(&loop.budget, &listener, err);
}
