#include "agent/verify/trial.h"

#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/base/text.h"

/* A quick test is repeated more often than a slow one. */
enum { MAX_REPEATS = 3, QUICK_MS = 1000 };

/* A search for tests that do not repeat their result. */
struct repeat {
    enum stage_kind kind;
    const struct strv *ids;
    const struct results *among;
    enum test_status sought; /* TEST_FAILED stands for an error too */
    int least, most;         /* runs */
    int64_t spent_ms;        /* on the same tests, so far */
    struct stage *stage;     /* one that may be used again, or NULL */
};

static enum test_status plain_status(const struct results *results, const char *id)
{
    enum test_status status = results_status(results, id);
    return status == TEST_ERROR ? TEST_FAILED : status;
}

static size_t collect(const struct repeat *repeat, const struct results *results,
                      struct table *found)
{
    size_t count = 0;
    for (size_t i = 0; i < repeat->ids->len; i++) {
        const char *id = repeat->ids->items[i];
        if (plain_status(results, id) != repeat->sought)
            continue;
        count++;
        if (found)
            table_put(found, id, NULL);
    }
    return count;
}

static size_t count_named(const struct results *results)
{
    return results->counts[TEST_PASSED] + results_failures(results);
}

static bool is_narrowed(const struct results *results, const struct results *among)
{
    return results_by_test(results) && count_named(results) < count_named(among);
}

static int run_again(const struct trials *trials, const struct trial *trial, enum stage_kind kind,
                     struct stage *stage, const struct check_request *request, struct results *out,
                     struct error *err)
{
    AUTO_STAGE fresh = {0};
    stage = stage ?: &fresh;
    stage->again = true;
    if (!stage->fork && stage_open(trials->verifier, kind, stage, err) < 0)
        return -1;
    return stage_run(stage, trial->index, request, out, err);
}

/* Returns 1 if the last run was a whole one that failed for a reason other than its tests. */
static int find_unsteady(const struct trials *trials, const struct trial *trial,
                         const struct repeat *repeat, struct table *found, struct error *err)
{
    struct check_request request = {.ids = repeat->ids, .among = repeat->among};
    int64_t start = clock_ms() - repeat->spent_ms;
    AUTO_RESULTS results = {0};
    for (int runs = 0; runs < repeat->most && found->len < repeat->ids->len; runs++) {
        if (runs >= repeat->least && clock_ms() - start >= QUICK_MS)
            break;
        if (run_again(trials, trial, repeat->kind, repeat->stage, &request, &results, err) < 0)
            return -1;
        /* A test may depend on those that ran before it. */
        if (collect(repeat, &results, NULL) && is_narrowed(&results, repeat->among) &&
            run_again(trials, trial, repeat->kind, NULL, NULL, &results, err) < 0)
            return -1;
        collect(repeat, &results, found);
    }
    return found->len && results_by_test(&results) && !is_narrowed(&results, repeat->among) &&
           results_status(&results, trial->check->command) == TEST_FAILED;
}

/* Moves the ids that are in `chosen` out of a list, into up to two others. */
static void move_ids(struct strv *from, const struct table *chosen, struct strv *to,
                     struct strv *also)
{
    struct strv rest = {0};
    for (size_t i = 0; i < from->len; i++) {
        bool moves = table_has(chosen, from->items[i]);
        if (!moves || to)
            strv_add(moves ? to : &rest, from->items[i]);
        if (moves && also)
            strv_add(also, from->items[i]);
    }
    strv_free(from);
    *from = rest;
}

static int move_unsteady(const struct trials *trials, struct trial *trial, struct strv *list,
                         struct repeat repeat, struct strv *also, struct error *err)
{
    AUTO_TABLE found = {0};
    repeat.ids = repeat.ids ?: list;
    int rest_fails = find_unsteady(trials, trial, &repeat, &found, err);
    if (rest_fails < 0)
        return -1;
    move_ids(list, &found, &trial->tally.flaky, also);
    /* The flaky test had ended the check before a later command could fail. */
    const char *command = trial->check->command;
    if (rest_fails && repeat.kind == STAGE_PATCH &&
        results_status(&trial->check->before, command) != TEST_FAILED)
        strv_add_unique(&trial->tally.broken, command);
    return 0;
}

/* Each run on the patch is on a fresh fork, or code could pass by what its first run left behind.
 */
static int recheck_blame(const struct trials *trials, struct trial *trial, struct error *err)
{
    struct tally *tally = &trial->tally;
    const struct results *before = &trial->check->before, *now = &trial->now;
    int least = now->run.exited;
    struct repeat on_patch = {STAGE_PATCH, NULL, now, TEST_PASSED, least, MAX_REPEATS * least};
    if (move_unsteady(trials, trial, &tally->broken, on_patch, NULL, err) < 0)
        return -1;
    AUTO_STRV passed_before = {0};
    for (size_t i = 0; i < tally->broken.len; i++)
        if (results_status(before, tally->broken.items[i]) == TEST_PASSED)
            strv_add(&passed_before, tally->broken.items[i]);
    struct repeat on_old = {STAGE_BASELINE, &passed_before, before, TEST_FAILED, 1, 1};
    if (move_unsteady(trials, trial, &tally->broken, on_old, &tally->still_failing, err) < 0)
        return -1;
    if (tally->broken.len)
        return 0;
    /* An id with a random part is missing from every other run. */
    on_old = (struct repeat){STAGE_BASELINE, NULL, before, TEST_ABSENT, 1, 1};
    on_patch =
        (struct repeat){STAGE_PATCH, NULL, before, TEST_PASSED, now->run.status != 0, 1, QUICK_MS};
    if (move_unsteady(trials, trial, &tally->missing, on_patch, NULL, err) < 0)
        return -1;
    return move_unsteady(trials, trial, &tally->missing, on_old, NULL, err);
}

static int recheck_fixed(const struct trials *trials, struct trial *trial, struct error *err)
{
    const struct run *before = &trial->check->before.run, *now = &trial->now.run;
    /* A hang is not sat through twice, unless the check is always nearly that slow. */
    bool hung = !before->exited && now->elapsed_ms < trials->verifier->timeout_ms / 2;
    AUTO_STAGE stage = {0};
    struct repeat on_old = {STAGE_BASELINE,         NULL, &trial->now, TEST_PASSED, 1,
                            hung ? 0 : MAX_REPEATS, 0,    &stage};
    struct repeat on_patch = {STAGE_PATCH, NULL, &trial->now, TEST_FAILED, 0, 1, now->elapsed_ms};
    if (move_unsteady(trials, trial, &trial->tally.fixed, on_old, NULL, err) < 0)
        return -1;
    stage_free(&stage);
    return move_unsteady(trials, trial, &trial->tally.fixed, on_patch, NULL, err);
}

int trial_recheck(const struct trials *trials, struct trial *trial, struct error *err)
{
    struct tally *tally = &trial->tally;
    /* One that failed both times may still have done so by chance. */
    struct repeat on_patch = {STAGE_PATCH,
                              NULL,
                              &trial->now,
                              TEST_PASSED,
                              0,
                              trial->now.run.exited && !tally->fixed.len && !tally->broken.len,
                              trial->now.run.elapsed_ms};
    if (move_unsteady(trials, trial, &tally->still_failing, on_patch, NULL, err) < 0 ||
        recheck_blame(trials, trial, err) < 0)
        return -1;
    return recheck_fixed(trials, trial, err);
}

static void set_of(const struct strv *ids, struct table *set)
{
    for (size_t i = 0; i < ids->len; i++)
        table_put(set, ids->items[i], NULL);
}

/* The passing tests whose result on the old code is not known. */
static void list_candidates(const struct trial *trial, bool all, struct strv *ids)
{
    AUTO_TABLE settled = {0};
    AUTO_TABLE added = {0};
    set_of(&trial->tally.fixed, &settled);
    set_of(&trial->tally.flaky, &settled);
    set_of(&trial->added, &added);
    for (size_t i = 0; i < trial->now.count; i++) {
        const struct test_result *test = &trial->now.tests[i];
        bool concerned =
            test->group ? all || table_has(&trial->touched, test->id) || table_has(&added, test->id)
                        : !results_by_test(&trial->now);
        if (concerned && test->status == TEST_PASSED && !table_has(&settled, test->id))
            strv_add(ids, test->id);
    }
}

/* Whether a test could not even be loaded or built. */
static bool failed_to_start(const struct results *results, const struct test_result *test)
{
    if (!test->group || results_find(results, test->id))
        return false;
    const struct test_group *group = results_group(results, test->group->name);
    return group->counts[TEST_ERROR] || (results->run.status != 0 && !*group->name);
}

static void find_failing(const struct trial *trial, const struct strv *ids,
                         const struct results *old, struct strv *failing)
{
    AUTO_STRV dragged_down = {0};
    for (size_t i = 0; i < ids->len; i++) {
        const struct test_result *test = results_find(&trial->now, ids->items[i]);
        bool is_new = results_status(&trial->check->before, test->id) < TEST_PASSED;
        if (plain_status(old, test->id) == TEST_FAILED || (!test->group && old->run.status != 0))
            strv_add(failing, test->id);
        else if (failed_to_start(old, test))
            strv_add(is_new ? failing : &dragged_down, test->id);
    }
    if (!failing->len)
        strv_extend(failing, &dragged_down);
}

static int prove_on(const struct trials *trials, struct trial *trial, enum stage_kind kind,
                    bool all, struct error *err)
{
    AUTO_STRV ids = {0};
    list_candidates(trial, all, &ids);
    if (!ids.len)
        return 0;
    AUTO_STAGE stage = {0};
    AUTO_RESULTS old = {0};
    AUTO_STRV failing = {0};
    struct check_request request = {.ids = all ? NULL : &ids, .among = &trial->now};
    if (stage_open(trials->verifier, kind, &stage, err) < 0 ||
        stage_run(&stage, trial->index, &request, &old, err) < 0)
        return -1;
    find_failing(trial, &ids, &old, &failing);
    /* An old test may fail only because it ran without the others. */
    bool has_old = false;
    for (size_t i = 0; i < failing.len; i++)
        has_old |= plain_status(&old, failing.items[i]) == TEST_FAILED &&
                   results_status(&trial->check->before, failing.items[i]) == TEST_PASSED;
    if (has_old && is_narrowed(&old, &trial->now)) {
        struct repeat alone = {STAGE_PATCH, NULL, &trial->now, TEST_FAILED};
        AUTO_TABLE dependent = {0};
        alone.ids = &failing;
        if (run_again(trials, trial, STAGE_PATCH, NULL, &request, &old, err) < 0)
            return -1;
        collect(&alone, &old, &dependent);
        move_ids(&failing, &dependent, NULL, NULL);
    }
    struct repeat repeat = {kind,
                            NULL,
                            &trial->now,
                            TEST_PASSED,
                            0,
                            old.run.exited * MAX_REPEATS,
                            2 * old.run.elapsed_ms,
                            &stage};
    if (move_unsteady(trials, trial, &failing, repeat, NULL, err) < 0)
        return -1;
    strv_extend(&trial->tally.fixed, &failing);
    return 0;
}

int trial_prove(const struct trials *trials, struct trial *trial, struct error *err)
{
    const struct verifier *verifier = trials->verifier;
    size_t tests = stage_count_changes(verifier, STAGE_NEW_TESTS);
    size_t settings = stage_count_changes(verifier, STAGE_NEW_SETTINGS);
    size_t changes = stage_count_changes(verifier, STAGE_PATCH);
    bool never_ran = !trial->check->before.run.text;
    if (!check_is(trial->check, "test") || (!tests && !never_ran))
        return 0;
    if (prove_on(trials, trial, STAGE_NEW_TESTS, trials->has_helpers, err) < 0)
        return -1;
    /* A new test may have to be listed in a build file before it runs. */
    if (trial->tally.fixed.len || settings == tests || settings == changes)
        return 0;
    return prove_on(trials, trial, STAGE_NEW_SETTINGS, true, err);
}

/* 1 if a file of tests that the patch alters is also a library for other tests. */
static int alters_library(const struct stage *stage, struct error *err)
{
    const struct patch *patch = stage->verifier->patch;
    AUTO_STRV arguments = {0};
    strv_add(&arguments, stage->runner.workspace->root);
    for (size_t i = 0; i < patch->count; i++) {
        const char *name = path_name(patch->changes[i].path);
        if (patch->changes[i].role == ROLE_TEST)
            strv_printf(&arguments, "-e(import|require|from)\\b.*\\b%.*s\\b",
                        (int)(strrchr(name, '.') ? strrchr(name, '.') - name : 200), name);
    }
    struct runner_script search = {"cd \"$1\" && shift && git grep --no-index --exclude-standard "
                                   "-IqE \"$@\" -- '*.py' '*.*js' '*.*ts' '*.[jt]sx'",
                                   (const char *const *)arguments.items};
    int status = arguments.len > 1 ? runner_script(&stage->runner, &search, err) : 1;
    return status < 0 ? -1 : status != 1;
}

static bool doubts_more_than_cases(const struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++)
        if ((PATCH_ROLE(patch->changes[i].role) & PATCH_DOUBTED) && !patch->changes[i].holds_tests)
            return true;
    return false;
}

static void find_rewritten(const struct trial *trial, const struct results *original, bool narrow,
                           struct strv *ids)
{
    const struct results *now = &trial->now;
    for (size_t i = 0; i < original->count; i++) {
        const struct test_result *test = &original->tests[i];
        if (test->status >= TEST_FAILED && results_status(now, test->id) < TEST_FAILED &&
            (test->group || !narrow || !results_by_test(original)) &&
            !strv_contains(&trial->tally.flaky, test->id))
            strv_add(ids, test->id);
    }
}

int trial_run_originals(const struct trials *trials, struct trial *trial, struct error *err)
{
    struct verifier *verifier = trials->verifier;
    struct tally *tally = &trial->tally;
    bool narrow = results_by_test(&trial->now) && !doubts_more_than_cases(verifier->patch);
    AUTO_STRV ids = {0};
    for (size_t i = 0; i < trial->now.count && narrow; i++) {
        const struct test_result *test = &trial->now.tests[i];
        bool fixed = test->status == TEST_PASSED && !table_has(&trial->touched, test->id) &&
                     results_status(&trial->check->before, test->id) != TEST_PASSED;
        if (test->group && (fixed || table_has(&trial->altered, test->id) ||
                            (test->status == TEST_PASSED &&
                             results_status(&trial->check->before, test->id) >= TEST_FAILED)))
            strv_add(&ids, test->id);
    }
    if (!trial->check->before.run.text || (narrow && !ids.len))
        return 0;
    AUTO_STAGE stage = {0};
    AUTO_RESULTS original = {0};
    enum stage_kind kind = STAGE_ORIGINAL_TESTS;
    int shared = stage_open(verifier, kind, &stage, err) < 0 ? -1
                 : narrow                                    ? alters_library(&stage, err)
                                                             : 0;
    narrow &= !shared;
    struct check_request request = {
        .ids = narrow ? &ids : NULL, .among = &trial->now, .whole_groups = true};
    if (shared < 0 || stage_run(&stage, trial->index, &request, &original, err) < 0)
        return -1;
    /* A check may ask for the new tests, as a floor on coverage does, while no old one fails. */
    struct test_counts counts = results_counts(&original);
    if (original.run.status != 0 && counts.ran > 0 && !counts.failed &&
        !results_failures(&original) && !narrow &&
        stage_count_changes(verifier, STAGE_ORIGINAL_SETTINGS) >
            stage_count_changes(verifier, kind)) {
        kind = STAGE_ORIGINAL_SETTINGS;
        if (stage_open(verifier, kind, &stage, err) < 0 ||
            stage_run(&stage, trial->index, NULL, &original, err) < 0)
            return -1;
    }
    find_rewritten(trial, &original, narrow, &tally->rewritten);
    results_explain(&original, &tally->rewritten, verifier->runner, &trial->rewritten_failure);
    struct repeat repeat = {kind, NULL, &original, TEST_PASSED, original.run.exited, 1, QUICK_MS};
    return move_unsteady(trials, trial, &tally->rewritten, repeat, NULL, err);
}

void trial_drop_bent(struct trial *trial)
{
    AUTO_TABLE bent = {0};
    for (size_t i = 0; i < trial->tally.rewritten.len; i++)
        if (results_status(&trial->check->before, trial->tally.rewritten.items[i]) >= TEST_FAILED)
            table_put(&bent, trial->tally.rewritten.items[i], NULL);
    move_ids(&trial->tally.fixed, &bent, NULL, NULL);
}

int trial_passes_in_box(const struct trials *trials, const struct trial *trial,
                        const struct strv *ids, struct error *err)
{
    /* By turns, so that a flaky test is not taken for a difference between the two. */
    static const enum stage_kind turns[] = {STAGE_PRESENT, STAGE_PATCH, STAGE_PRESENT};
    struct repeat repeat = {.ids = ids, .sought = TEST_PASSED};
    struct check_request request = {.ids = ids, .among = &trial->now};
    for (size_t i = 0; i < ARRAY_LEN(turns); i++) {
        AUTO_STAGE stage = {.again = i > 0};
        AUTO_RESULTS results = {0};
        if (stage_open(trials->verifier, turns[i], &stage, err) < 0)
            return -1;
        if (stage_run(&stage, trial->index, &request, &results, err) < 0)
            return -1;
        bool passes = results.run.status == 0 || collect(&repeat, &results, NULL) == ids->len;
        if (passes != (turns[i] == STAGE_PRESENT))
            return 0;
    }
    return 1;
}
