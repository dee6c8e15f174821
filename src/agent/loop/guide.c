#include "agent/loop/guide.h"

#include "agent/guided/code.h"
#include "agent/guided/search.h"

struct guide {
    struct session *session;
    struct budget *budget;
    const struct llm_listener *listener;
    bool reasons; /* the model thinks before it writes, so a short reply would hold nothing */
    struct strv repaired; /* "FUNCTION in PATH" */
};

static void free_guide(struct guide *guide)
{
    strv_free(&guide->repaired);
}

static int ask(void *data, const struct llm_sample *sample, struct llm_reply *reply,
               struct error *err)
{
    struct guide *guide = data;
    struct session *session = guide->session;
    if (budget_is_spent(guide->budget))
        return 0;
    struct llm_sample asked = *sample;
    if (guide->reasons)
        asked.reply_tokens = 0;
    int sent = llm_sample(session->llm, &asked, guide->listener, reply, err);
    guide->reasons |= !sample->start && reply->end == LLM_CUT_OFF && !*reply->text;
    budget_charge(guide->budget, reply, sent);
    return sent < 0 || session_save(session, err) < 0 ? -1 : 1;
}

static int test(void *data, const struct runner *runner, const struct strv *ids, int64_t timeout_ms,
                struct guided_tests *out, struct error *err)
{
    struct session *session = ((struct guide *)data)->session;
    if (timeout_ms > session->verifier.timeout_ms)
        timeout_ms = 0;
    AUTO_RETEST retest = {0};
    if (session_retest(session, runner, ids, timeout_ms, &retest, err) < 0)
        return -1;
    *out = (struct guided_tests){retest.passed, retest.failed, xstrdup(retest.run.text ?: "")};
    retest.failed = (struct strv){0};
    return 0;
}

static bool is_source(void *data, const char *path)
{
    const struct session *session = ((struct guide *)data)->session;
    return roles_by_name(&session->verifier.roles, path, true) != ROLE_TEST &&
           roles_by_name(&session->verifier.roles, path, true) != ROLE_RUNNER;
}

/* Puts the repair in the box, and takes it out again unless the verdict bears it out. Returns
 * whether it stays. */
static int submit(struct guide *guide, const struct guided_repair *repair, struct error *err)
{
    struct session *session = guide->session;
    const struct verdict *verdict = &session->verdict;
    AUTO_FREE char *place = xasprintf("%s in %s", repair->function, repair->path);
    AUTO_FREE char *label = xasprintf("repair %s", place);
    int before = box_head(session->box);
    struct runner *runner = session_runner(session, err);
    strv_add_unique(&session->task.criteria.written, repair->path);
    if (!runner || code_write(runner, repair->path, &repair->content, err) < 0 ||
        toolbox_snapshot(session->tools, label, err) < 0 || session_verify(session, err) < 0)
        return -1;
    if (verdict->outcome < OUTCOME_UNCHECKED) {
        report_remark(session->report, "the repair of %s is undone: %s", place, verdict->reason);
        session->verdict.given = false;
        return toolbox_rollback(session->tools, before, err) < 0 ? -1 : 0;
    }
    strv_add_unique(&guide->repaired, place);
    AUTO_FREE char *places = strv_join(&guide->repaired, ", ");
    AUTO_FREE char *summary = xasprintf("Fix %s", places);
    task_set(&session->task.summary, summary);
    task_set(&session->task.last_verdict, verdict->reason);
    return 1;
}

/* Whatever has mended a test, now or before the search, gets the verdict of any other patch. */
static int conclude(struct guide *guide, int end, struct error *err)
{
    struct session *session = guide->session;
    bool mended_before =
        end == GUIDED_NO_FAILURE && criteria_failed_before(&session->task.criteria);
    if ((guide->repaired.len || mended_before) && session->outcome != OUTCOME_INTERRUPTED) {
        if ((mended_before || !session->verdict.given) && session_verify(session, err) < 0)
            return -1;
        session_end(session, session->verdict.outcome, "%s", session->verdict.reason);
    } else if (end == GUIDED_NO_FAILURE) {
        session_end(session, OUTCOME_BLOCKED,
                    "guided mode has no failing test to steer by; write one, or give a command "
                    "that fails with --verify");
    } else if (end == GUIDED_NO_SUSPECT) {
        session_end(session, OUTCOME_FAILED,
                    "guided mode found no function that the failing tests lead to");
    } else if (!session->ended) {
        session_end(session, OUTCOME_STUCK, "the model only repeats what has been tried");
    }
    return 0;
}

int guide_run(struct budget *budget, const struct llm_listener *listener, struct error *err)
{
    struct session *session = budget->session;
    CLEANUP(free_guide) struct guide guide = {session, budget, listener};
    AUTO_FREE char *text = strv_join(&session->task.instructions, "\n");
    AUTO_TABLE tried = {0};
    const struct criteria *criteria = &session->task.criteria;
    struct guided_job job = {.task = text,
                             .only_check =
                                 criteria->check_count == 1 ? criteria->checks[0].command : NULL,
                             .box = session->box,
                             .policy = &session->verifier.check_policy,
                             .prompts = &session->prompts,
                             .model = llm_info(session->llm),
                             .report = session->report,
                             .tried = &tried,
                             .data = &guide,
                             .ask = ask,
                             .test = test,
                             .is_source = is_source};
    int end = GUIDED_PAUSED;
    for (size_t turn = 0; end == GUIDED_PAUSED && !budget_is_spent(budget); turn++) {
        CLEANUP(guided_free_repair) struct guided_repair repair = {0};
        if (!(job.runner = session_runner(session, err)) ||
            toolbox_snapshot(session->tools, "background work", err) < 0 ||
            (end = guided_search(&job, turn, &repair, err)) < 0)
            return -1;
        int stays = repair.path ? submit(&guide, &repair, err) : 0;
        if (stays < 0)
            return -1;
        if (stays && repair.complete)
            break;
    }
    return conclude(&guide, end, err);
}
