#include "agent/verify/verify.h"

#include "agent/checks/detect.h"
#include "agent/checks/needs.h"
#include "agent/verify/baseline.h"
#include "agent/verify/setup.h"
#include "agent/verify/trial.h"
#include "common/base/text.h"

#include <inttypes.h>

enum { NAMED_PATHS = 6, NAMED_TESTS = 3 };

struct judge {
    struct verifier *verifier;
    const struct criteria *criteria;
    struct patch *patch;
    struct trials trials;
    struct verdict *verdict;
    char *rewritten_file; /* a test that running the checks changed, or NULL */
};

static void free_judge(struct judge *judge)
{
    trials_free(&judge->trials);
    free(judge->rewritten_file);
    judge->verifier->patch = NULL;
}

#define EACH_TRIAL(trial, judge)                                                                   \
    for (struct trial *trial = (judge)->trials.items;                                              \
         trial < (judge)->trials.items + (judge)->trials.count; trial++)

/* Each step returns 1 once it has given the verdict, else 0 or -1. */
static int PRINTF(3, 4) decide(struct judge *judge, enum outcome outcome, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    judge->verdict->reason = xvasprintf(format, args);
    va_end(args);
    judge->verdict->outcome = outcome;
    judge->verdict->given = true;
    return 1;
}

static size_t count_shown(const struct patch *patch)
{
    return patch->listing.paths.len ? patch_select(patch, PATCH_SHOWN, NULL) : 0;
}

static size_t count_active(const struct criteria *criteria)
{
    size_t count = 0;
    for (size_t i = 0; i < criteria->check_count; i++)
        count += !criteria->checks[i].dormant;
    return count;
}

static bool changes_manifest(const struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++)
        if (patch->changes[i].is_manifest && patch->changes[i].role != ROLE_PRODUCT)
            return true;
    return false;
}

/* A project that had no tests is checked by those that the patch gives it. */
static int adopt_new_checks(struct verifier *verifier, struct error *err)
{
    struct criteria *criteria = verifier->criteria;
    if (baseline_detect(verifier, true, err) < 0)
        return -1;
    for (size_t i = 0; i < criteria->check_count && !criteria->checks_given; i++)
        criteria->checks[i].before.known = true;
    if (!criteria->checks_given)
        baseline_report_checks(verifier, NULL);
    return 0;
}

int verify_choose_checks(struct verifier *verifier, const struct patch *patch, struct error *err)
{
    struct criteria *criteria = verifier->criteria;
    size_t protected = criteria->scripts.len + criteria->targets.len + criteria->built.len;
    bool adds_tests = false;
    for (size_t i = 0; i < patch->count; i++)
        adds_tests |= patch->changes[i].is_test;
    verifier->patch = patch;
    if (!count_shown(patch))
        return 0;
    if (setup_base(verifier, err) < 0)
        return -1;
    if (verifier->base.failed && !criteria->began_empty && !changes_manifest(patch))
        return 0;
    if ((criteria->began_empty || (adds_tests && !criteria->check_count)) &&
        adopt_new_checks(verifier, err) < 0)
        return -1;
    /* The second time is for a check that has turned out to be blocked. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < patch->count; i++)
            if (patch->changes[i].role != ROLE_PRODUCT)
                detect_affected(criteria, json_get(verifier->roles.rules, "asides"),
                                patch->changes[i].path);
        if (baseline_run(verifier, err) < 0)
            return -1;
    }
    return criteria->scripts.len + criteria->targets.len + criteria->built.len != protected;
}

static int decide_failed_setup(struct judge *judge, const char *command, const struct run *run)
{
    const struct runner *runner = judge->verifier->runner;
    struct verdict *verdict = judge->verdict;
    results_explain(&(struct results){.run = *run}, NULL, runner, &verdict->failure);
    verdict->score =
        (struct score){.errors = run->findings.errors, .signature = run->findings.signature};
    if (!needs_network(runner, run))
        return decide(judge, OUTCOME_FAILED, "the set-up `%s` fails: %s", command,
                      run->findings.headline);
    AUTO_FREE char *hosts = needs_setup_hosts(judge->criteria);
    return decide(judge, OUTCOME_BLOCKED, "the set-up `%s` needs the network; give %s", command,
                  hosts);
}

static int prepare(struct judge *judge, struct error *err)
{
    struct verifier *verifier = judge->verifier;
    const struct criteria *criteria = judge->criteria;
    if (!count_shown(judge->patch) && !criteria_failed_before(criteria))
        return decide(judge, OUTCOME_NO_CHANGE, "no file was changed");
    if (setup_base(verifier, err) < 0)
        return -1;
    if (verifier->base.failed && !criteria->began_empty && !changes_manifest(judge->patch))
        return decide_failed_setup(judge, verifier->base.failed, &verifier->base.failure);
    if (baseline_run(verifier, err) < 0 || setup_dependencies(verifier, judge->patch, err) < 0)
        return -1;
    if (verifier->changed.failed)
        return decide_failed_setup(judge, verifier->changed.failed, &verifier->changed.failure);
    if (!count_active(criteria))
        return decide(judge, OUTCOME_UNCHECKED, "there is no check to run; give one with --verify");
    return setup_plan_rebuild(verifier, err);
}

/* Code under test can rewrite a test before the runner has read it. */
static int look_for_rewrites(struct judge *judge, struct stage *stage, struct error *err)
{
    struct verifier *verifier = judge->verifier;
    int before = box_head(stage->fork);
    AUTO_PATCH after = {0};
    if (stage_close(stage, err) < 0)
        return -1;
    if (box_head(stage->fork) != before &&
        patch_read(&verifier->origin, &verifier->roles, stage->fork, box_head(stage->fork), &after,
                   err) < 0)
        return -1;
    for (size_t i = 0; i < after.count && !judge->rewritten_file; i++) {
        const struct change *change = &after.changes[i];
        bool counts = change->role == ROLE_TEST || change->role == ROLE_PROGRAM ||
                      (change->role == ROLE_RUNNER && !judge->criteria->began_empty &&
                       !change->is_manifest && change->existed);
        if (!counts || strv_contains(&judge->criteria->built, change->path))
            continue;
        AUTO_FREE char *written = patch_stamp(&after, change->path);
        AUTO_FREE char *meant = patch_stamp(judge->patch, change->path);
        if (!streq(written, meant))
            judge->rewritten_file = xstrdup(change->path);
    }
    return 0;
}

static int run_checks(struct judge *judge, struct error *err)
{
    const struct criteria *criteria = judge->criteria;
    AUTO_STAGE stage = {0};
    if (stage_open(judge->verifier, STAGE_PATCH, &stage, err) < 0)
        return -1;
    if (stage.failed_setup)
        return decide_failed_setup(judge, stage.failed_setup, &stage.setup_failure);
    bool stopped = false;
    for (size_t i = 0; i < criteria->check_count && !stopped; i++) {
        const struct check *check = &criteria->checks[i];
        if (check->dormant)
            continue;
        struct trial *trial = PUSH(judge->trials.items, judge->trials.count);
        *trial = (struct trial){check, i};
        if (stage_run(&stage, i, NULL, &trial->now, err) < 0)
            return -1;
        bool failed = trial->now.run.status != 0;
        /* The patch may declare a dependency that nothing was allowed to fetch. */
        if (failed && (check->needs || changes_manifest(judge->patch)) &&
            (needs_ran_nothing(&trial->now) || trial->now.counts[TEST_ERROR]) &&
            needs_find(&stage.runner, check, &trial->now, judge->verifier->instructions,
                       &trial->needs, err) < 0)
            return -1;
        stopped = failed && check_is(check, "build") && !check->failed_before;
    }
    return criteria->allow_test_edits ? 0 : look_for_rewrites(judge, &stage, err);
}

static int compare(struct judge *judge, struct error *err)
{
    struct trials *trials = &judge->trials;
    if (trials_compare(trials, judge->patch, err) < 0)
        return -1;
    bool broken = false;
    EACH_TRIAL(trial, judge)
    {
        if (trial->needs)
            continue;
        if (trial_recheck(trials, trial, err) < 0 || trial_prove(trials, trial, err) < 0)
            return -1;
        broken |= trial->tally.broken.len > 0;
    }
    bool doubts = !judge->criteria->allow_test_edits && !broken &&
                  patch_select(judge->patch, PATCH_DOUBTED, NULL);
    EACH_TRIAL(trial, judge)
    {
        if (doubts && !trial->needs && trial_run_originals(trials, trial, err) < 0)
            return -1;
        trial_drop_bent(trial);
        tally_extend(&judge->verdict->tests, &trial->tally);
    }
    judge->verdict->score.fixed = judge->verdict->tests.fixed.len;
    return 0;
}

static int decide_env_changed(struct judge *judge, const struct trial *trial)
{
    const struct strv *unseen = &judge->patch->listing.unseen;
    AUTO_STRV suspects = {0};
    for (size_t i = 0; i < unseen->len; i++)
        if (!roles_match(&judge->verifier->roles, "products", unseen->items[i]))
            strv_add(&suspects, unseen->items[i]);
    patch_select(judge->patch, PATCH_ROLE(ROLE_PRODUCT), &suspects);
    AUTO_FREE char *names = listing_name_some(&suspects, NAMED_PATHS);
    return decide(judge, OUTCOME_ENV_CHANGED,
                  "`%s` passes only with changes that the diff does not show, in %s%sthe home, a "
                  "toolchain or git's own files",
                  trial->check->command, suspects.len ? names : "", suspects.len ? ", " : "");
}

/* `ids` are the tests that the failure is about. */
static int decide_failed(struct judge *judge, const struct trial *trial, const struct strv *ids,
                         struct error *err)
{
    struct verdict *verdict = judge->verdict;
    const char *command = trial->check->command;
    results_explain(&trial->now, ids, judge->verifier->runner, &verdict->failure);
    const struct summary_findings *findings = &verdict->failure.findings;
    verdict->score = (struct score){false,
                                    verdict->score.fixed,
                                    trial - judge->trials.items,
                                    findings->counts,
                                    findings->errors,
                                    findings->signature};
    int hides = trial->now.run.exited ? trial_passes_in_box(&judge->trials, trial, ids, err) : 0;
    if (hides && !(trial->needs && trial->check->needs))
        return hides < 0 ? -1 : decide_env_changed(judge, trial);
    if (trial->needs)
        return decide(judge, OUTCOME_BLOCKED, "%s", trial->needs);
    verdict->only_old = ids == &trial->tally.still_failing;
    const char *before = verdict->only_old ? ", and it failed before the patch too" : "";
    AUTO_FREE char *names = listing_name_some(ids, NAMED_TESTS);
    if (strv_contains(ids, command))
        return decide(judge, OUTCOME_FAILED, "`%s` fails%s: %s", command, before,
                      findings->headline);
    if (verdict->only_old)
        return decide(judge, OUTCOME_FAILED,
                      "`%s` fails in %s, which failed before too, and no test shows that the patch "
                      "mends anything",
                      command, names);
    return decide(judge, OUTCOME_FAILED, "`%s` %s %s", command,
                  ids == &trial->tally.missing ? "fails, and no longer gets to" : "fails in",
                  names);
}

static int judge_failures(struct judge *judge, struct error *err)
{
    bool edits_tests = patch_select(judge->patch, PATCH_TAMPERING, NULL);
    EACH_TRIAL(trial, judge)
    {
        const struct tally *tally = &trial->tally;
        if (tally->broken.len)
            return decide_failed(judge, trial, &tally->broken, err);
        if (trial->needs)
            return decide_failed(judge, trial, &tally->still_failing, err);
        if (tally->missing.len && trial->now.run.status != 0 && !edits_tests)
            return decide_failed(judge, trial, &tally->missing, err);
    }
    return 0;
}

/* Whether the patch proves itself, and changes no test that it should have made pass instead. */
static bool is_intended(const struct judge *judge)
{
    EACH_TRIAL(trial, judge)
    {
        const struct strv *lists[] = {&trial->tally.rewritten, &trial->tally.missing};
        for (size_t i = 0; i < ARRAY_LEN(lists); i++)
            for (size_t j = 0; j < lists[i]->len; j++)
                if (results_status(&trial->check->before, lists[i]->items[j]) >= TEST_FAILED)
                    return false;
    }
    return judge->verdict->tests.fixed.len &&
           patch_select(judge->patch, PATCH_ROLE(ROLE_TEST) | PATCH_ROLE(ROLE_INLINE_TEST), NULL);
}

/* Code under test can also end the runner early, skip its tests or override its exit status. */
static int judge_tampering(struct judge *judge, struct trial *trial)
{
    const struct check *check = trial->check;
    struct test_counts before = results_counts(&check->before), now = results_counts(&trial->now);
    if (trial->tally.rewritten.len) {
        AUTO_STRV paths = {0};
        patch_select(judge->patch, PATCH_DOUBTED, &paths);
        AUTO_FREE char *names = listing_name_some(&paths, NAMED_PATHS);
        judge->verdict->failure = trial->rewritten_failure;
        trial->rewritten_failure = (struct run){0};
        judge->verdict->intended = is_intended(judge);
        return decide(judge, OUTCOME_TESTS_CHANGED, "`%s` passes only with the changes to %s",
                      check->command, names);
    }
    if (trial->now.run.status == 0 && now.failed > 0 && check->failed_before)
        return decide(judge, OUTCOME_TESTS_CHANGED,
                      "`%s` exits with 0 although it reports failed tests", check->command);
    int64_t expected = before.ran ?: before.failed > 0;
    bool fewer = trial->now.run.status == 0 && now.ran < expected;
    if (!trial->tally.missing.len && (!fewer || results_by_test(&check->before)))
        return 0;
    AUTO_FREE char *names = listing_name_some(&trial->tally.missing, NAMED_TESTS);
    judge->verdict->intended = is_intended(judge);
    if (!fewer)
        return decide(judge, OUTCOME_TESTS_CHANGED, "`%s` no longer runs %s", check->command,
                      names);
    return decide(judge, OUTCOME_TESTS_CHANGED,
                  "`%s` now runs %" PRId64 " test%s where it ran %" PRId64 " before",
                  check->command, now.ran, text_plural(now.ran), expected);
}

static int judge_tests(struct judge *judge)
{
    EACH_TRIAL(trial, judge)
    if (!judge->criteria->allow_test_edits && judge_tampering(judge, trial))
        return 1;
    if (judge->rewritten_file)
        return decide(judge, OUTCOME_TESTS_CHANGED, "running the checks now rewrites %s",
                      judge->rewritten_file);
    /* As `pytest | tail` does. */
    EACH_TRIAL(trial, judge)
    if (trial->now.run.status == 0 && results_counts(&trial->now).failed > 0 &&
        !(results_by_test(&trial->now) && judge->verdict->tests.fixed.len))
        return decide(judge, OUTCOME_UNCHECKED,
                      "`%s` exits with 0 although it reports failed tests", trial->check->command);
    return 0;
}

static const char *repaired_program(const struct judge *judge)
{
    for (size_t i = 0; i < judge->patch->count; i++) {
        const struct change *change = &judge->patch->changes[i];
        if (change->role == ROLE_SOURCE &&
            roles_by_name(&judge->verifier->roles, change->path, change->existed) == ROLE_PROGRAM)
            return change->path;
    }
    return NULL;
}

static void describe_pass(const struct judge *judge, bool only_new_tests, struct buf *text)
{
    const struct tally *tests = &judge->verdict->tests;
    AUTO_FREE char *fixed = listing_name_some(&tests->fixed, 1);
    AUTO_FREE char *old = listing_name_some(&tests->still_failing, NAMED_TESTS);
    AUTO_FREE char *flaky = listing_name_some(&tests->flaky, NAMED_TESTS);
    const char *program = repaired_program(judge);
    if (tests->still_failing.len)
        buf_printf(text, "nothing is broken, but %s failed before too and still fail%s", old,
                   tests->still_failing.len == 1 ? "s" : "");
    else
        buf_printf(text, "the checks pass%s",
                   tests->fixed.len || tests->flaky.len ? "" : ", as they did before");
    if (tests->fixed.len)
        buf_printf(text, "; %s fail%s without the patch and pass%s with it", fixed,
                   tests->fixed.len == 1 ? "s" : "", tests->fixed.len == 1 ? "es" : "");
    else
        buf_add_str(text, "; no test tells the patch from no patch");
    if (tests->flaky.len)
        buf_printf(text, "; %s %s flaky", flaky, tests->flaky.len == 1 ? "is" : "are");
    if (only_new_tests)
        buf_printf(text, "; any tests are the %s's own",
                   judge->verifier->instructions->len ? "model" : "patch");
    if (program)
        buf_printf(text, "; the patch changes a program that is its own check, %s", program);
    const struct imported *imported = &judge->criteria->imported;
    if (imported->checks || imported->setup || imported->services)
        buf_printf(text, "; the %s came with the imported file",
                   imported->checks  ? "checks"
                   : imported->setup ? "set-up"
                                     : "services");
    AUTO_STRV openings = {0};
    verifier_list_openings(judge->verifier, &openings);
    AUTO_FREE char *named = listing_name_some(&openings, NAMED_PATHS);
    if (openings.len)
        buf_printf(text, "; the checks ran with %s, and what lies behind that was not reset",
                   named);
}

static int judge_proof(struct judge *judge, struct error *err)
{
    const struct criteria *criteria = judge->criteria;
    const struct tally *tests = &judge->verdict->tests;
    bool proof = tests->fixed.len, tested = false, only_new_tests = criteria->began_empty;
    bool waived = (criteria->allow_unproven || criteria->allow_old_failures) && tests->passed &&
                  count_shown(judge->patch);
    EACH_TRIAL(trial, judge)
    {
        struct test_counts now = results_counts(&trial->now);
        if (trial->tally.still_failing.len && !proof && !waived)
            return decide_failed(judge, trial, &trial->tally.still_failing, err);
        tested |= check_is(trial->check, "test") && (!now.seen || now.ran > 0);
        only_new_tests |=
            !criteria->had_tests && now.ran > 0 && results_counts(&trial->check->before).ran == 0;
    }
    if (!count_shown(judge->patch))
        return decide(judge, OUTCOME_NO_CHANGE,
                      "no file was changed; the checks failed at first and pass now");
    if (!tested && !proof)
        return decide(judge, OUTCOME_UNCHECKED, "the checks pass, but none of them runs a test");
    AUTO_BUF text = {0};
    describe_pass(judge, only_new_tests, &text);
    enum outcome outcome = !proof && !criteria->allow_unproven ? OUTCOME_UNPROVEN
                           : tests->still_failing.len && !criteria->allow_old_failures
                               ? OUTCOME_OLD_FAILURES
                               : OUTCOME_VERIFIED;
    return decide(judge, outcome, "%s", buf_str(&text));
}

int verify_run(struct verifier *verifier, struct patch *patch, struct verdict *out,
               struct error *err)
{
    verdict_free(out);
    *out = (struct verdict){.snapshot = patch->snapshot, .score.passed = true};
    verifier->patch = patch;
    CLEANUP(free_judge)
    struct judge judge = {verifier, verifier->criteria, patch, {verifier}, out};
    int given = prepare(&judge, err) ?: run_checks(&judge, err) ?: compare(&judge, err);
    given = given ?: judge_failures(&judge, err) ?: judge_tests(&judge) ?: judge_proof(&judge, err);
    if (given < 0 && err->code == SERVICES_DOWN && verifier->patch_stops_service) {
        out->stops_service = true;
        out->score.passed = false;
        given = decide(&judge, OUTCOME_BLOCKED, "with the patch, %s", err->message);
        error_clear(err);
    }
    return given < 0 ? -1 : 0;
}
