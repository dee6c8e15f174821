#include "agent/loop/finish.h"

#include "common/base/interrupt.h"
#include "common/base/table.h"
#include "common/base/text.h"

enum { NAMED_PRODUCTS = 4 };

/* Running out of steps right after a verdict leaves that verdict standing. */
static void settle_outcome(struct session *session, int worked, struct error *err)
{
    const struct verdict *verdict = &session->verdict;
    if (worked < 0 && session_must_stop(session))
        error_clear(err);
    else if (worked < 0)
        session_end(session, err->code == SERVICES_DOWN ? OUTCOME_BLOCKED : OUTCOME_ERROR, "%s",
                    err->message);
    if (worked < 0 && session->outcome == OUTCOME_BLOCKED)
        error_clear(err);
    if (session->outcome == OUTCOME_BUDGET && verdict->given &&
        verdict->snapshot == box_head(session->box) && verdict->outcome != OUTCOME_UNCHECKED &&
        verdict->outcome != OUTCOME_NO_CHANGE && verdict->outcome != OUTCOME_VERIFIED)
        session_end(session, verdict->outcome, "%s, and %s", session->reason, verdict->reason);
}

/* Processes go on while a verdict is given, so the patch may no longer be the one that was judged.
 */
static int confirm_signature(struct session *session, uint64_t *signature, struct error *err)
{
    if (session_signature(session, signature, err) < 0)
        return -1;
    if (session->outcome >= OUTCOME_UNPROVEN && *signature != session->judged)
        session_end(session, OUTCOME_UNCHECKED,
                    "the checks passed, but a background process has changed the patch since");
    return 0;
}

/* What others have done in the box is not the task's to take back. */
static int leave_shared_box(struct session *session, struct error *err)
{
    uint64_t signature;
    if (box_take_present(session->box, NULL, err) < 0 ||
        confirm_signature(session, &signature, err) < 0)
        return -1;
    return toolbox_stop(session->tools, err) < 0 ? -1 : 0;
}

static int tidy_box(struct session *session, struct error *err)
{
    struct runner *runner = toolbox_runner(session->tools);
    runner->cancel_fd = 0;
    runner->deadline = 0;
    /* In a conversation the jail stays, with any server in it, unless products must go. */
    if (session->options.person) {
        uint64_t signature;
        if (!session->verdict.given)
            return session_signature(session, &signature, err);
        if (!patch_select(&session->patch, PATCH_ROLE(ROLE_PRODUCT), NULL))
            return 0;
        if (toolbox_check_alone(session->tools, NULL) < 0)
            return 0;
        session->is_set_up = false;
    }
    if (toolbox_stop(session->tools, err) < 0)
        return -1;
    if (toolbox_was_shared(session->tools))
        return leave_shared_box(session, err);
    /* What a background process wrote after the checks began was not verified. */
    if (session->outcome < OUTCOME_UNPROVEN &&
        (session_scan(session, err) < 0 || toolbox_stop(session->tools, err) < 0))
        return -1;
    if (box_head(session->box) != session->patch.snapshot &&
        box_rollback(session->box, session->patch.snapshot, err) < 0)
        return -1;
    AUTO_STRV products = {0};
    if (!patch_select(&session->patch, PATCH_ROLE(ROLE_PRODUCT), &products))
        return 0;
    AUTO_FREE char *names = listing_name_some(&products, NAMED_PRODUCTS);
    report_remark(session->report, "left build products out of the patch: %s", names);
    struct box_step step = {"agent", "leave out build products", session->task.id};
    return patch_remove_products(&session->patch, &session->verifier.origin, session->box, &step,
                                 err);
}

/* The last word on `verified`: what apply would now write is what the checks ran on. */
static void confirm_listing(struct session *session, const struct listing *shown)
{
    AUTO_FREE char *contest = verdict_contest(shown);
    if (contest) {
        session_end(session, OUTCOME_UNCHECKED, "%s", contest);
        return;
    }
    AUTO_TABLE products = {0};
    for (size_t i = 0; i < session->patch.count; i++)
        if (session->patch.changes[i].role == ROLE_PRODUCT)
            table_put(&products, session->patch.changes[i].path, NULL);
    for (size_t i = 0; i < shown->paths.len; i++) {
        const char *path = shown->paths.items[i];
        bool checked = table_has(&products, path)
                           ? listing_has(&session->verifier.origin.listing, path)
                           : listing_has(&session->patch.listing, path);
        if (!checked) {
            session_end(session, OUTCOME_UNCHECKED, "the checks passed, but without %s", path);
            return;
        }
    }
}

/* Returns whether the turn changed the patch or judged it. */
static int settle_turn(struct session *session, struct error *err)
{
    uint64_t signature;
    if (confirm_signature(session, &signature, err) < 0)
        return -1;
    bool given = session->verdict.given, changed = signature != session->signature;
    if (session->turn->kind != AGENT_WORK)
        return 0;
    session->owes_verdict =
        (changed || session->owes_verdict) && (session->outcome <= OUTCOME_BUDGET || !given);
    return changed || given;
}

cJSON *finish_task(struct session *session, int worked, struct error *err)
{
    struct task *task = &session->task;
    settle_outcome(session, worked, err);
    AUTO_ERROR late = {0};
    AUTO_LISTING shown = {0};
    /* One on an earlier state says nothing about this patch. */
    bool judged = session->verdict.given && (session->outcome == session->verdict.outcome ||
                                             session->verdict.snapshot == box_head(session->box));
    bool listed = tidy_box(session, &late) == 0 && box_flush(session->box, &late) == 0 &&
                  listing_read(session->box, BOX_PRESENT, &shown, &late) == 0;
    if (listed && session->outcome >= OUTCOME_UNPROVEN)
        confirm_listing(session, &shown);
    int changed = listed && session->options.person ? settle_turn(session, &late) : 0;
    listed &= changed >= 0;
    if (!listed && interrupt_seen(session->options.cancel_fd) && session->outcome != OUTCOME_ERROR)
        session_must_stop(session);
    if (session->outcome <= OUTCOME_FAILED)
        task_set(&task->summary, NULL);
    bool stopped = session->outcome <= OUTCOME_INTERRUPTED;
    task_set(&task->outcome, outcome_name(listed || stopped ? session->outcome : OUTCOME_ERROR));
    if ((session_save(session, listed ? &late : NULL) < 0 || !listed) && !stopped) {
        error_move(err, &late);
        session_end(session, OUTCOME_ERROR, "%s", err->message);
    }

    cJSON *result = verdict_new_result(session->outcome, session->reason,
                                       judged ? &session->verdict : NULL, listed ? &shown : NULL);
    AUTO_JSON *own = cJSON_CreateObject();
    json_add_string(own, "summary", task->summary ?: session->reason);
    json_add_int(own, "steps", task->steps);
    json_add_int(own, "repair_rounds", task->repair_rounds);
    session_add_usage(own, &task->usage);
    json_add_string(own, "model", llm_info(session->llm)->model);
    report_replace(result, own);
    verifier_describe(&session->verifier, session->box, result);
    if (session->options.person)
        json_add_bool(result, "changed", changed > 0);
    return result;
}

void finish_add_next(const struct session *session, cJSON *result)
{
    const struct box *box = session->box;
    bool changed = json_get_int(result, "files_changed", 1) > 0;
    enum outcome outcome = session->outcome;
    if (changed)
        verdict_suggest(result, box, "diff", "review the patch");
    if (changed && outcome > OUTCOME_BLOCKED)
        verdict_suggest(result, box, "apply", "write it to your files");
    if (outcome == OUTCOME_TESTS_CHANGED)
        verdict_suggest(result, box, "verify --allow-test-edits", "if the tests had to change");
    else if (outcome == OUTCOME_ENV_CHANGED)
        verdict_suggest(result, box, "verify --setup CMD", "if dependencies must be installed");
    else if (outcome == OUTCOME_UNPROVEN)
        verdict_suggest(result, box, "verify --allow-unproven", "if no test can show the change");
    else if (outcome == OUTCOME_OLD_FAILURES)
        verdict_suggest(result, box, "verify --allow-old-failures", "if they may go on failing");
    else if (outcome == OUTCOME_BLOCKED)
        verdict_suggest(result, box, "agent --resume", "carry on, with the options that it needs");
    else if (outcome <= OUTCOME_FAILED)
        verdict_suggest(result, box, "agent --resume", "carry on, with a hint if you like");
    if (changed)
        verdict_suggest(result, box, "rollback", "undo the task");
}
