#include "agent/verify/verify.h"

#include "agent/loop/prepare.h"
#include "agent/tools/excerpts.h"
#include "agent/verify/check_run.h"
#include "common/base/text.h"

#include <inttypes.h>

enum { NAMED_PATHS = 6 };

/* Returns 1, for "the verdict is given". */
static int PRINTF(4, 5) decide(struct session *session, enum outcome outcome, const char *evidence,
                               const char *format, ...)
{
    struct verdict *verdict = &session->verdict;
    va_list args;
    va_start(args, format);
    free(verdict->reason);
    verdict->reason = xvasprintf(format, args);
    va_end(args);
    task_set(&verdict->evidence, evidence ?: "");
    verdict->outcome = outcome;
    verdict->snapshot = session->patch.snapshot;
    verdict->given = true;
    return 1;
}

static int decide_failed(struct session *session, const struct check_run *check_run,
                         struct error *err)
{
    AUTO_BUF evidence = {0};
    buf_add_str(&evidence, check_run->failure.text);
    struct runner *runner = session_runner(session, err);
    if (!runner || excerpts_add_failures(runner, &check_run->failure, NULL, &evidence, err) < 0)
        return -1;
    session->verdict.score = check_run->score;
    return decide(session, OUTCOME_FAILED, buf_str(&evidence), "`%s` fails: %s", check_run->failed,
                  check_run->failure.findings.headline);
}

static size_t count_shown(const struct session *session)
{
    return session->patch.listing.paths.len ? patch_select(&session->patch, PATCH_SHOWN, NULL) : 0;
}

/* Each step of the verification returns 1 once it has given the verdict, else 0 or -1. */

static int check_present(struct session *session, struct error *err)
{
    struct check_run_plan plan = {"present", false, session->patch.snapshot};
    AUTO_CHECK_RUN check_run = {0};
    if (check_run_command(session, &plan, &check_run, err) < 0)
        return -1;
    if (check_run.failed)
        return decide_failed(session, &check_run, err);
    if (!count_shown(session) && !criteria_failed_before(&session->task.criteria))
        return decide(session, OUTCOME_NO_CHANGE, NULL, "no file was changed");
    return 0;
}

static int decide_env_changed(struct session *session, const struct check_run *check_run)
{
    const struct strv *unseen = &session->patch.listing.unseen;
    AUTO_STRV suspects = {0};
    for (size_t i = 0; i < unseen->len; i++)
        if (!roles_match(&session->roles, "products", unseen->items[i]))
            strv_add(&suspects, unseen->items[i]);
    patch_select(&session->patch, PATCH_ROLE(ROLE_PRODUCT), &suspects);
    AUTO_FREE char *names = listing_name_some(&suspects, NAMED_PATHS);
    return decide(session, OUTCOME_ENV_CHANGED, check_run->failure.text,
                  "`%s` passes only with changes that the diff does not show, in %s%sthe home, a "
                  "toolchain or git's own files",
                  check_run->failed, suspects.len ? names : "", suspects.len ? ", " : "");
}

/* Code under test can end the runner early, skip its tests or override its exit status. */
static int compare_counts(struct session *session, const struct check_run *check_run)
{
    for (size_t i = 0; i < session->task.criteria.check_count; i++) {
        const struct check *check = &session->task.criteria.checks[i];
        const struct test_counts *now = &check_run->counts[i];
        /* If it passed before too, the command hides the status itself, as `| tail` does. */
        bool tampered = check->failed_before && !session->task.criteria.allow_test_edits;
        if (now->failed > 0)
            return decide(session, tampered ? OUTCOME_TESTS_CHANGED : OUTCOME_UNCHECKED, NULL,
                          "`%s` exits with 0 although it reports failed tests", check->command);
        if (!check->before.seen || session->task.criteria.allow_test_edits)
            continue;
        int64_t expected = check->before.ran ?: check->before.failed > 0;
        if (now->ran < expected)
            return decide(session, OUTCOME_TESTS_CHANGED, NULL,
                          "`%s` now runs %" PRId64 " test%s where it ran %" PRId64 " before",
                          check->command, now->ran, text_plural(now->ran), expected);
    }
    return 0;
}

/* It can also rewrite a test before the runner has read it. */
static int look_for_rewrites(struct session *session, struct check_run *check_run,
                             struct error *err)
{
    AUTO_PATCH after = {0};
    if (check_run_end(check_run, err) < 0 ||
        patch_read(&session->origin, &session->roles, &session->task, check_run->fork,
                   box_head(check_run->fork), &after, err) < 0)
        return -1;
    for (size_t i = 0; i < after.count; i++) {
        const struct change *change = &after.changes[i];
        bool counts = change->role == ROLE_TEST || change->role == ROLE_PROGRAM ||
                      (change->role == ROLE_RUNNER && !session->task.criteria.began_empty &&
                       !roles_match(&session->roles, "manifests", change->path) && change->existed);
        if (counts && !strv_contains(&session->task.criteria.built, change->path))
            return decide(session, OUTCOME_TESTS_CHANGED, NULL,
                          "running the checks now rewrites %s", change->path);
    }
    return 0;
}

static const char *repaired_program(const struct session *session)
{
    for (size_t i = 0; i < session->patch.count; i++) {
        const struct change *change = &session->patch.changes[i];
        if (change->role == ROLE_SOURCE &&
            roles_by_name(&session->roles, &session->task, change->path, change->existed) ==
                ROLE_PROGRAM)
            return change->path;
    }
    return NULL;
}

/* What a pass is worth, given that it was on the original tests. */
static int judge_pass(struct session *session, struct check_run *check_run, struct error *err)
{
    const struct task *task = &session->task;
    int given = compare_counts(session, check_run);
    if (!given && !task->criteria.allow_test_edits)
        given = look_for_rewrites(session, check_run, err);
    if (given)
        return given;
    bool tested = false, untested_before = task->criteria.began_empty;
    for (size_t i = 0; i < task->criteria.check_count; i++) {
        const struct check *check = &task->criteria.checks[i];
        tested |= streq(check->kind, "test") &&
                  (!check_run->counts[i].seen || check_run->counts[i].ran > 0);
        untested_before |= !task->criteria.had_tests && check->before.seen && !check->before.ran;
    }
    if (!tested && !criteria_failed_before(&task->criteria))
        return decide(session, OUTCOME_UNCHECKED, NULL,
                      "the checks pass, but none of them runs a test");
    const char *caveat = untested_before ? "; any tests are the model's own"
                         : !criteria_failed_before(&task->criteria) ? ", as they did before it"
                                                                    : "";
    const char *program = repaired_program(session);
    return decide(session, OUTCOME_VERIFIED, NULL,
                  "the checks pass on the starting state plus the patch%s%s%s", caveat,
                  program ? "; the patch changes a program that is its own check, " : "",
                  program ?: "");
}

static int check_original_tests(struct session *session, struct error *err)
{
    unsigned doubted = PATCH_TAMPERING | PATCH_ROLE(ROLE_NEW_TEST);
    struct check_run_plan plan = {"original_tests", true, 0, PATCH_SHOWN & ~doubted};
    AUTO_CHECK_RUN check_run = {0};
    if (check_run_command(session, &plan, &check_run, err) < 0)
        return -1;
    /* A check may ask for new tests, as a floor on coverage does, while no old one fails. */
    if (check_run.failed && check_run.score.counts.seen && !check_run.score.counts.failed &&
        patch_select(&session->patch, PATCH_ROLE(ROLE_NEW_TEST), NULL)) {
        doubted = PATCH_TAMPERING;
        plan.roles = PATCH_SHOWN & ~doubted;
        check_run_free(&check_run);
        if (check_run_command(session, &plan, &check_run, err) < 0)
            return -1;
    }
    if (!check_run.failed)
        return judge_pass(session, &check_run, err);
    AUTO_STRV paths = {0};
    patch_select(&session->patch, doubted, &paths);
    AUTO_FREE char *names = listing_name_some(&paths, NAMED_PATHS);
    return decide(session, OUTCOME_TESTS_CHANGED, check_run.failure.text,
                  "`%s` passes only with the changes to %s", check_run.failed, names);
}

static int check_patch(struct session *session, struct error *err)
{
    struct check_run_plan plan = {"patch", true, 0, PATCH_SHOWN};
    AUTO_CHECK_RUN check_run = {0};
    if (check_run_command(session, &plan, &check_run, err) < 0)
        return -1;
    if (check_run.failed)
        return decide_env_changed(session, &check_run);
    if (!count_shown(session))
        return decide(session, OUTCOME_NO_CHANGE, NULL,
                      "no file was changed; the checks failed at first and pass now");
    if (!patch_select(&session->patch, PATCH_TAMPERING | PATCH_ROLE(ROLE_NEW_TEST), NULL))
        return judge_pass(session, &check_run, err);
    return 0;
}

int verify_present(struct session *session, struct error *err)
{
    struct task *task = &session->task;
    session->verdict.given = false;
    session->verdict.score = (struct score){.passed = true};
    if (task->criteria.began_empty && prepare_detect_checks(session, err) < 0)
        return -1;
    if (session_scan(session, err) < 0)
        return -1;
    int ended = 0;
    if (check_run_setup_is_stale(session)) {
        AUTO_CHECK_RUN setup = {0};
        if ((ended = check_run_set_up_box(session, &setup, err)) < 0)
            return -1;
        if (setup.failed) {
            task_set(&task->manifests, NULL);
            return decide_failed(session, &setup, err) < 0 ? -1 : ended;
        }
    }
    if (!task->criteria.check_count && count_shown(session))
        decide(session, OUTCOME_UNCHECKED, NULL,
               "there is no check to run; give one with --verify");
    else if (!task->criteria.check_count)
        decide(session, OUTCOME_NO_CHANGE, NULL, "no file was changed");
    else if ((check_present(session, err) ?: check_patch(session, err)
                                          ?: check_original_tests(session, err)) < 0)
        return -1;
    return ended;
}
