#include "agent/verify/trial.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <ctype.h>

enum { MAX_SEARCHED = 200, MAX_SOURCE = 4 << 20 };

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (byte & 0x80);
}

/* A changed file of tests, for runners that do not say which file a test is in. */
struct source {
    char *path; /* absolute */
    char *stem;
    struct table words;
};

static void free_source(struct source *source)
{
    free(source->path);
    free(source->stem);
    table_free(&source->words);
}

static int read_source(const struct patch *patch, const struct change *change, bool with_words,
                       struct source *out, struct error *err)
{
    const char *name = path_name(change->path);
    const struct box_entry *entry = box_view_find(&patch->view, change->path);
    out->path = path_join(box_workspace(patch->box)->root, change->path);
    out->stem = xstrndup(name, strcspn(name, "."));
    AUTO_BUF text = {0};
    if (with_words && entry && entry->now.type == BOX_FILE && entry->now.size <= MAX_SOURCE &&
        box_view_read(&patch->view, entry, &text, err) < 0)
        return -1;
    /* Only a name that is followed by its parameters, as a definition is. */
    for (size_t at = 0, start = 0; at < text.len; at++) {
        if (text.data[at] == '(' && at > start)
            table_slot(&out->words, text.data + start, at - start);
        if (!is_in_word(text.data[at]))
            start = at + 1;
    }
    return 0;
}

static bool is_in_source(const struct test_result *test, const struct source *source)
{
    const char *group = test->group->name;
    if (streq(group, source->path))
        return true;
    if (!test->name) {
        /* A class, or a program, that is called after its file. */
        const char *leaf = path_name(group);
        leaf = strrchr(leaf, '.') ? strrchr(leaf, '.') + 1 : leaf;
        const char *rest = *group == '/' ? NULL : text_after(leaf, source->stem);
        return rest && (!*rest || *rest == '$');
    }
    const char *leaf = strrchr(test->name, ':');
    leaf = leaf && !strchr(test->name, '/') ? leaf + 1 : test->name;
    return streq(leaf, source->stem) || table_find(&source->words, leaf, strcspn(leaf, "/"));
}

static int find_touched(struct trials *trials, struct patch *patch, struct error *err)
{
    size_t searched = 0;
    for (size_t i = 0; i < patch->count; i++) {
        struct change *change = &patch->changes[i];
        if (change->role == ROLE_PRODUCT || !(change->is_test || change->parts.tests.data))
            continue;
        CLEANUP(free_source) struct source source = {0};
        if (read_source(patch, change, searched++ < MAX_SEARCHED, &source, err) < 0)
            return -1;
        bool holds = false;
        FOR_EACH(trial, trials->items, trials->count) {
            for (size_t j = 0; j < trial->now.count; j++) {
                const struct test_result *test = &trial->now.tests[j];
                if (!test->group || !is_in_source(test, &source))
                    continue;
                holds = true;
                table_put(&trial->touched, test->id, NULL);
                if (change->role == ROLE_TEST)
                    table_put(&trial->altered, test->id, NULL);
            }
        }
        change->holds_tests = holds && (change->role == ROLE_TEST || change->role == ROLE_NEW_TEST);
        trials->has_helpers |= !holds;
    }
    return 0;
}

static size_t count_run(const struct test_group *group)
{
    return group->counts[TEST_PASSED] + group->counts[TEST_FAILED];
}

/* Whether an old test did not run before because of a failure: its file did not load, or the check
 * ended early. */
static bool was_kept_from_running(const struct trial *trial, const struct test_result *test)
{
    const struct results *before = &trial->check->before;
    const struct test_group *group = results_group(before, test->group->name);
    if (group->counts[TEST_ERROR])
        return true;
    if (test->status >= TEST_FAILED && group->counts[TEST_FAILED])
        return true;
    return !count_run(group) && (results_status(before, trial->check->command) == TEST_FAILED ||
                                 before->counts[TEST_ERROR] > trial->now.counts[TEST_ERROR]);
}

static void compare_test(const struct trials *trials, struct trial *trial,
                         const struct test_result *test)
{
    struct tally *tally = &trial->tally;
    enum test_status before = results_status(&trial->check->before, test->id);
    bool is_old = !trials->has_helpers && !table_has(&trial->touched, test->id);
    if (before == TEST_ABSENT && test->group && is_old && was_kept_from_running(trial, test))
        before = TEST_FAILED;
    if (test->status >= TEST_FAILED)
        strv_add(before >= TEST_FAILED ? &tally->still_failing : &tally->broken, test->id);
    else if (test->status == TEST_PASSED && before != TEST_PASSED)
        strv_add(before >= TEST_FAILED ? &tally->fixed : &trial->added, test->id);
}

/* An error stands for tests that did not run, so it is meant to go. */
static void compare_vanished(struct trial *trial, const struct test_result *old)
{
    const struct results *before = &trial->check->before;
    const struct test_group *group = results_group(&trial->now, old->group->name);
    bool replaced =
        count_run(group) || group->counts[TEST_ERROR] ||
        (*old->group->name != '/' && results_counts(&trial->now).ran > results_counts(before).ran);
    if (old->status != TEST_ERROR || !replaced)
        strv_add(&trial->tally.missing, old->id);
    else if (count_run(old->group) && !group->counts[TEST_FAILED] && !group->counts[TEST_ERROR])
        strv_add(&trial->tally.fixed, old->id);
}

static void compare_trial(const struct trials *trials, struct trial *trial)
{
    const struct results *before = &trial->check->before, *now = &trial->now;
    bool by_test = results_by_test(now);
    for (size_t i = 0; i < now->count; i++) {
        const struct test_result *test = &now->tests[i];
        /* Where tests are named, the check as a whole matters only if they do not explain it. */
        bool speaks = test->group || !by_test || test->status == TEST_FAILED ||
                      (results_status(before, test->id) == TEST_FAILED && !results_failures(now) &&
                       !trial->tally.fixed.len);
        if (speaks)
            compare_test(trials, trial, test);
    }
    for (size_t i = 0; i < before->count; i++) {
        const struct test_result *old = &before->tests[i];
        if (old->group && old->status >= TEST_PASSED && results_status(now, old->id) < TEST_PASSED)
            compare_vanished(trial, old);
    }
    trial->tally.passed = by_test ? now->counts[TEST_PASSED]
                                  : check_is(trial->check, "test") &&
                                        results_status(now, trial->check->command) == TEST_PASSED;
}

int trials_compare(struct trials *trials, struct patch *patch, struct error *err)
{
    if (find_touched(trials, patch, err) < 0)
        return -1;
    for (size_t i = 0; i < trials->count; i++)
        compare_trial(trials, &trials->items[i]);
    return 0;
}

void trials_free(struct trials *trials)
{
    FOR_EACH(trial, trials->items, trials->count) {
        results_free(&trial->now);
        table_free(&trial->touched);
        table_free(&trial->altered);
        strv_free(&trial->added);
        tally_free(&trial->tally);
        free(trial->needs);
        runner_free_run(&trial->rewritten_failure);
    }
    free(trials->items);
}
