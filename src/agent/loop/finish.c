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
        session_end(session, OUTCOME_ERROR, "%s", err->message);
    if (session->outcome == OUTCOME_BUDGET && verdict->given &&
        verdict->snapshot == box_head(session->box) && verdict->outcome < OUTCOME_UNCHECKED &&
        verdict->outcome != OUTCOME_NO_CHANGE)
        session_end(session, verdict->outcome, "%s, and %s", session->reason, verdict->reason);
}

static int tidy_box(struct session *session, struct error *err)
{
    struct runner *runner = toolbox_runner(session->tools);
    runner->cancel_fd = 0;
    runner->deadline = 0;
    if (toolbox_stop(session->tools, err) < 0)
        return -1;
    /* What a background process wrote after the checks began was not verified. */
    if (session->outcome != OUTCOME_VERIFIED &&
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
    return patch_remove_products(&session->patch, &session->origin, session->box, &step, err);
}

/* The last word on `verified`: what apply would now write is what the checks ran on. */
static void confirm_listing(struct session *session, const struct listing *shown)
{
    if (shown->contested) {
        session_end(session, OUTCOME_UNCHECKED,
                    "the checks passed, but without your own changes to %s", shown->contested);
        return;
    }
    AUTO_TABLE products = {0};
    for (size_t i = 0; i < session->patch.count; i++)
        if (session->patch.changes[i].role == ROLE_PRODUCT)
            table_put(&products, session->patch.changes[i].path, NULL);
    for (size_t i = 0; i < shown->paths.len; i++) {
        const char *path = shown->paths.items[i];
        bool checked = table_has(&products, path) ? listing_has(&session->origin.listing, path)
                                                  : listing_has(&session->patch.listing, path);
        if (!checked) {
            session_end(session, OUTCOME_UNCHECKED, "the checks passed, but without %s", path);
            return;
        }
    }
}

cJSON *finish_task(struct session *session, int worked, struct error *err)
{
    struct task *task = &session->task;
    settle_outcome(session, worked, err);
    AUTO_ERROR late = {0};
    AUTO_LISTING shown = {0};
    bool listed = tidy_box(session, &late) == 0 &&
                  listing_read(session->box, BOX_PRESENT, &shown, &late) == 0;
    if (listed && session->outcome == OUTCOME_VERIFIED)
        confirm_listing(session, &shown);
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

    cJSON *result = report_new("result");
    json_add_string(result, "outcome", outcome_name(session->outcome));
    json_add_string(result, "summary", task->summary ?: session->reason);
    json_add_string(result, "reason", session->reason);
    json_add_int(result, "steps", task->steps);
    json_add_int(result, "repair_rounds", task->repair_rounds);
    report_add_count(result, "files_changed", listed ? (int64_t)shown.paths.len : -1);
    report_add_count(result, "lines_added", listed ? shown.lines_added : -1);
    report_add_count(result, "lines_removed", listed ? shown.lines_removed : -1);
    session_add_usage(result, &task->usage);
    return result;
}

static void suggest(const struct session *session, cJSON *list, const char *command,
                    const char *purpose)
{
    AUTO_BUF line = {0};
    buf_printf(&line, "cordon %s", command);
    if (!streq(box_name(session->box), text_env("CORDON_BOX") ?: "default")) {
        buf_add_str(&line, " -b ");
        text_add_shell_word(&line, box_name(session->box));
    }
    cJSON *item = json_add(list, NULL, cJSON_CreateObject());
    json_add_string(item, "command", line.data);
    json_add_string(item, "purpose", purpose);
}

void finish_add_next(const struct session *session, cJSON *result)
{
    cJSON *list = json_add(result, "next", cJSON_CreateArray());
    bool changed = json_get_int(result, "files_changed", 1) > 0;
    enum outcome outcome = session->outcome;
    if (changed)
        suggest(session, list, "diff", "review the patch");
    if (changed && outcome > OUTCOME_FAILED)
        suggest(session, list, "apply", "write it to your files");
    if (outcome == OUTCOME_TESTS_CHANGED)
        suggest(session, list, "agent --resume --allow-test-edits", "if the tests had to change");
    else if (outcome == OUTCOME_ENV_CHANGED)
        suggest(session, list, "agent --resume --setup CMD", "if dependencies must be installed");
    else if (outcome <= OUTCOME_FAILED)
        suggest(session, list, "agent --resume", "carry on, with a hint if you like");
    if (changed)
        suggest(session, list, "rollback", "undo the task");
}
