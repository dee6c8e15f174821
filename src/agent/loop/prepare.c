#include "agent/loop/prepare.h"

#include "agent/checks/needs.h"
#include "agent/verify/baseline.h"
#include "agent/verify/downloads.h"
#include "agent/verify/setup.h"

static int end_for_setup(struct session *session, struct error *err)
{
    struct verifier *verifier = &session->verifier;
    const struct prepared *base = &verifier->base;
    if (!needs_network(verifier->runner, &base->failure)) {
        session_end(session, OUTCOME_FAILED, "the set-up `%s` failed: %s", base->failed,
                    base->failure.findings.headline);
        return 0;
    }
    if (baseline_detect(verifier, false, err) < 0)
        return -1;
    AUTO_FREE char *hosts = needs_setup_hosts(verifier->criteria);
    session_end(session, OUTCOME_BLOCKED, "the set-up `%s` needs the network; give %s",
                base->failed, hosts);
    return 0;
}

int prepare_set_up(struct session *session, struct error *err)
{
    struct verifier *verifier = &session->verifier;
    const struct task *task = &session->task;
    if (setup_base(verifier, err) < 0 || session_scan(session, err) < 0 ||
        setup_dependencies(verifier, &session->patch, err) < 0)
        return -1;
    const struct prepared *done = verifier->changed.box ? &verifier->changed : &verifier->base;
    if (!done->failed)
        return session_install(session, done, err) < 0 ? -1 : 0;
    if (!task->criteria.began_empty && !task->prepared && verifier->base.failed)
        return end_for_setup(session, err);
    report_remark(session->report, "the set-up will run again once a manifest changes");
    return 0;
}

static void keep_baseline(struct session *session)
{
    struct task *task = &session->task;
    const struct check *failed = criteria_failed_before(&task->criteria);
    if (!failed) {
        task_set(&task->last_verdict, "they passed before any change");
        return;
    }
    results_explain(&failed->before, NULL, session->verifier.runner, &session->baseline);
    const struct summary_findings *findings = &session->baseline.findings;
    free(task->last_verdict);
    task->last_verdict =
        xasprintf("before any change, `%s` failed: %s", failed->command, findings->headline);
    struct score score = {
        .counts = findings->counts, .errors = findings->errors, .signature = findings->signature};
    for (const struct check *check = task->criteria.checks; check < failed; check++)
        score.checks_passed += !check->dormant;
    if (!task->inherited && !task->prepared)
        progress_note_score(&session->progress, &score, (int)task->ready);
}

static int find_checks(struct session *session, struct error *err)
{
    struct verifier *verifier = &session->verifier;
    const struct criteria *criteria = verifier->criteria;
    bool kept = !criteria->checks_given && (session->task.prepared || session->task.inherited) &&
                criteria->check_count;
    if (criteria->began_empty && !criteria->checks_given)
        return 0;
    if (setup_base(verifier, err) < 0 || (!kept && baseline_detect(verifier, false, err) < 0))
        return -1;
    baseline_report_checks(verifier, kept ? "the last run" : NULL);
    return 0;
}

int prepare_task(struct session *session, struct error *err)
{
    struct task *task = &session->task;
    struct verifier *verifier = &session->verifier;
    if (!task->prepared && !task->inherited && baseline_look_around(verifier, err) < 0)
        return -1;
    if (task->criteria.setup.len && !session->is_set_up && prepare_set_up(session, err) < 0)
        return -1;
    if (!task->criteria.setup.len && !task->prepared && session->work_policy.allow.len) {
        if (toolbox_stop(session->tools, err) < 0)
            return -1;
        downloads_give(verifier, session->box, &(struct box_step){"agent", "downloads", task->id});
    }
    session->is_set_up = !session->ended;
    const struct criteria_options *given = &session->options.criteria;
    bool are_new = session->turns == 1 && (given->verify.len || given->setup.len);
    if (session->ended || (task->prepared && !are_new))
        return 0;
    if (!task->prepared)
        task->ready = box_head(session->box);
    if (find_checks(session, err) < 0)
        return -1;
    /* Should the answer to a question turn out to be a patch, the checks run then. Anything
     * that a person says may be a question. */
    if (task->criteria.check_count && !session->options.person && !task_is_question(task)) {
        if (baseline_run(verifier, err) < 0)
            return -1;
        if (baseline_blocker(&task->criteria)) {
            session_end(session, OUTCOME_BLOCKED, "%s", baseline_blocker(&task->criteria));
            return 0;
        }
        keep_baseline(session);
    }
    task->prepared = true;
    return session_save(session, err);
}
