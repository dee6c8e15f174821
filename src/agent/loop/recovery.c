#include "agent/loop/recovery.h"

#include "agent/loop/briefing.h"
#include "agent/tools/excerpts.h"
#include "common/base/text.h"

enum { MAX_TRIED = 12, TRIED_FILES = 4, IDLE_CLAIMS = 2, MAX_OBJECTIONS = 2, MAX_NEED = 600 };

static void note_tried(struct session *session)
{
    struct task *task = &session->task;
    AUTO_STRV paths = {0};
    if (!patch_select(&session->patch, PATCH_SHOWN, &paths))
        return;
    AUTO_FREE char *files = listing_name_some(&paths, TRIED_FILES);
    AUTO_FREE char *line = xasprintf("changed %s (\"%s\"), but %s", files, task->last_words ?: "",
                                     session->verdict.reason);
    if (!strv_contains(&task->tried, line))
        task_remember(&task->tried, MAX_TRIED, line);
}

/* Runs the checks unless their verdict on this very state is known. Returns whether it ran them. */
static int assess(struct session *session, struct buf *message, struct error *err)
{
    const struct verdict *verdict = &session->verdict;
    if (toolbox_snapshot(session->tools, "background work", err) < 0)
        return -1;
    if (verdict->given && verdict->snapshot == box_head(session->box) &&
        verdict->snapshot == session->patch.snapshot)
        return 0;
    int ended = session_verify(session, err);
    if (ended < 0)
        return -1;
    if (ended)
        prompts_add(&session->prompts, message, "processes ended", NULL);
    task_set(&session->task.last_verdict, verdict->reason);
    if (verdict->outcome == OUTCOME_FAILED || verdict->stops_service ||
        verdict->outcome == OUTCOME_TESTS_CHANGED || verdict->outcome == OUTCOME_ENV_CHANGED)
        note_tried(session);
    return 1;
}

static int return_to_best(struct session *session, cJSON *event, struct buf *message,
                          struct error *err)
{
    struct progress *progress = &session->progress;
    json_add_int(event, "left", box_head(session->box));
    json_add_int(event, "snapshot", progress->best_snapshot);
    int ended = toolbox_rollback(session->tools, progress->best_snapshot, err);
    if (ended < 0)
        return -1;
    progress->last = progress->best;
    AUTO_FREE char *number = xasprintf("%d", progress->best_snapshot);
    prompts_add(&session->prompts, message, "rolled back", "snapshot", number, NULL);
    if (ended)
        prompts_add(&session->prompts, message, "processes ended", NULL);
    return 0;
}

int recovery_stall(struct session *session, const char *reason, struct buf *message,
                   struct error *err)
{
    const struct verdict *verdict = &session->verdict;
    struct progress *progress = &session->progress;
    if (toolbox_snapshot(session->tools, "background work", err) < 0)
        return -1;
    bool moved = !progress->scored || box_head(session->box) != progress->best_snapshot;
    uint64_t signature = 0;
    if (session->options.person && session_signature(session, &signature, err) < 0)
        return -1;
    if (session->options.person)
        moved &= session->turn->kind == AGENT_WORK && signature != session->signature;
    bool judged = session->task.criteria.check_count && moved;
    int ran = judged ? assess(session, message, err) : 0;
    if (ran < 0)
        return -1;
    bool failing = judged && verdict->outcome == OUTCOME_FAILED;
    if (ran && failing)
        progress_note_score(progress, &verdict->score, verdict->snapshot);
    bool hopeless = progress_stall(progress, session->task.steps);

    AUTO_JSON *event = report_new("recovery");
    json_add_string(event, "reason", reason);
    /* Edits that the checks cannot tell from none may still hold the fix, and the start holds none.
     */
    if (failing && progress->scored && progress->best_snapshot != session->task.ready &&
        progress_compare(&verdict->score, &progress->best) < 0 &&
        toolbox_check_alone(session->tools, NULL) == 0 &&
        return_to_best(session, event, message, err) < 0)
        return -1;
    report_send(session->report, TAKE(event));

    bool passing = judged && verdict->outcome >= OUTCOME_UNPROVEN;
    briefing_add_tried(session, message);
    prompts_add(&session->prompts, message, passing ? "stalled passing" : "stalled", "reason",
                reason, NULL);
    if (hopeless)
        session_end(session, OUTCOME_STUCK, "%s%s", reason,
                    passing ? "; the checks pass, but the model never said that it had finished"
                            : "");
    return 0;
}

/* A person who is there can ask for more, so the model is pressed less. */
static bool is_final(struct claims *claims, const struct verdict *verdict, uint64_t state,
                     bool attended)
{
    enum outcome outcome = verdict->outcome;
    bool insists = claims->any && claims->state == state && claims->outcome == outcome;
    *claims = (struct claims){true,
                              state,
                              outcome,
                              insists ? claims->repeats + 1 : 0,
                              claims->objections,
                              claims->asked_for_proof};
    if (outcome == OUTCOME_FAILED || verdict->stops_service)
        return claims->repeats >= (attended ? 1 : IDLE_CLAIMS);
    if ((outcome == OUTCOME_TESTS_CHANGED && !verdict->intended) || outcome == OUTCOME_ENV_CHANGED)
        return insists || claims->objections++ >= MAX_OBJECTIONS;
    if (outcome != OUTCOME_UNPROVEN || claims->asked_for_proof || attended)
        return true;
    claims->asked_for_proof = true;
    return false;
}

static const char *objection(const struct session *session)
{
    const struct verdict *verdict = &session->verdict;
    if (verdict->outcome == OUTCOME_TESTS_CHANGED)
        return "tests changed";
    if (verdict->outcome == OUTCOME_ENV_CHANGED)
        return "env changed";
    if (verdict->outcome == OUTCOME_UNPROVEN)
        return "unproven";
    if (!patch_select(&session->patch, PATCH_SHOWN, NULL))
        return "failed unchanged";
    return verdict->only_old ? "failed before" : "failed";
}

static int object(struct session *session, struct buf *message, struct error *err)
{
    const struct run *failure = &session->verdict.failure;
    AUTO_BUF evidence = {0};
    buf_add_str(&evidence, failure->text ?: "");
    struct runner *runner = session_runner(session, err);
    if (!runner || excerpts_add_failures(runner, failure, NULL, &evidence, err) < 0)
        return -1;
    prompts_add(&session->prompts, message, objection(session), "reason", session->verdict.reason,
                "output", buf_str(&evidence), NULL);
    return 0;
}

/* What follows a word such as "BLOCKED:" at the start of a reply, in bold or not; or NULL. */
static const char *after_mark(const char *words, const char *mark)
{
    const char *rest = text_after(words + strspn(words, " \t\r\n*#"), mark);
    return rest ? rest + strspn(rest, " \t\r\n*") : NULL;
}

/* Ends a task that needs no verdict, and returns whether it did. */
static int end_without_checks(struct session *session, const char *words, struct error *err)
{
    const char *need = after_mark(words, "BLOCKED:"), *answer = after_mark(words, "ANSWER:");
    if (need) {
        task_set(&session->task.summary, need);
        session_end(session, OUTCOME_BLOCKED, "the model says: %.*s",
                    (int)text_utf8_cut(need, strlen(need), MAX_NEED), need);
        return 1;
    }
    if (!answer && !task_is_question(&session->task))
        return 0;
    if (session_scan(session, err) < 0)
        return -1;
    if (patch_select(&session->patch, PATCH_SHOWN, NULL))
        return 0;
    /* Exit status 0 needs more than the model's word that the task was only a question. */
    bool asked = task_is_question(&session->task);
    if (!asked && criteria_failed_before(&session->task.criteria))
        return 0;
    task_set(&session->task.summary, answer ?: words);
    session_end(session, asked ? OUTCOME_ANSWERED : OUTCOME_NO_CHANGE, "no file was changed");
    return 1;
}

/* The same for a turn of a conversation, where only a change to the patch calls for one. */
static int end_as_answer(struct session *session, struct error *err)
{
    bool plans = session->turn->kind == AGENT_PLAN;
    uint64_t signature = session->signature;
    if (!plans && session_signature(session, &signature, err) < 0)
        return -1;
    if (!plans && (signature != session->signature || session->verdict.given ||
                   (session->owes_verdict && !task_is_question(&session->task))))
        return 0;
    session_end(session, OUTCOME_ANSWERED, "no file was changed");
    return 1;
}

int recovery_judge_claim(struct session *session, struct claims *claims, uint64_t state,
                         const char *words, struct buf *message, struct error *err)
{
    const struct verdict *verdict = &session->verdict;
    int ended = session->options.person ? end_as_answer(session, err)
                                        : end_without_checks(session, words, err);
    if (ended)
        return ended < 0 ? -1 : 0;
    int ran = assess(session, message, err);
    if (ran < 0)
        return -1;
    bool final = is_final(claims, verdict, state, session->options.person);
    cJSON *event = report_new("verdict");
    json_add_string(event, "outcome", outcome_name(verdict->outcome));
    json_add_string(event, "reason", verdict->reason);
    json_add_int(event, "snapshot", verdict->snapshot);
    json_add_bool(event, "final", final);
    report_send(session->report, event);
    /* A reply that only insists says less about the work than the one before it. */
    if (!claims->repeats)
        task_set(&session->task.summary, verdict->outcome == OUTCOME_FAILED ? NULL : words);
    if (final) {
        session_end(session, verdict->outcome, "%s", verdict->reason);
        return 0;
    }
    session->task.repair_rounds++;
    const char *stall =
        ran && verdict->outcome == OUTCOME_FAILED
            ? progress_note_score(&session->progress, &verdict->score, verdict->snapshot)
            : NULL;
    if (object(session, message, err) < 0)
        return -1;
    return stall ? recovery_stall(session, stall, message, err) : 0;
}
