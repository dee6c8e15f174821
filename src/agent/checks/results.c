#include "agent/checks/results.h"

#include "common/base/text.h"

enum { MAX_NAME_BYTES = 256 << 20, MAX_MESSAGE_BYTES = 4 << 20 };

void results_damage(struct results *results, const char *why)
{
    if (!results->damage)
        results->damage = xasprintf("%.200s", why);
}

/* Tests with the same id are numbered in the order in which they ran. */
static struct test_result *add_test(struct results *results, const char *id)
{
    struct table_slot *slot = table_slot(&results->ids, id, strlen(id));
    if (slot->value) {
        size_t number = ++results->tests[(uintptr_t)slot->value - 1].namesakes + 1;
        AUTO_FREE char *numbered = xasprintf("%s #%zu", id, number);
        slot = table_slot(&results->ids, numbered, strlen(numbered));
    }
    struct test_result *test = PUSH(results->tests, results->count);
    slot->value = (void *)(uintptr_t)results->count;
    test->id = slot->key;
    return test;
}

static struct test_group *enter_group(struct results *results, const char *name, const char *runner)
{
    struct table_slot *slot = table_slot(&results->groups, name, strlen(name));
    if (!slot->value) {
        slot->value = xmalloc(sizeof(struct test_group));
        *(struct test_group *)slot->value = (struct test_group){slot->key, xstrdup(runner)};
        results->name_bytes += strlen(name) + strlen(runner);
    }
    return slot->value;
}

void results_add_line(struct results *results, const char *line, size_t len)
{
    AUTO_JSON *item = NULL;
    json_parse(line, len, JSON_LOSSY, &item, NULL);
    const char *id = json_get_string(item, "id"), *group = json_get_string(item, "group");
    const char *runner = json_get_string(item, "runner"), *name = json_get_string(item, "name");
    const char *message = json_get_string(item, "message");
    int64_t status = json_get_int(item, "status", TEST_ABSENT);
    if (!id || !group || !runner || status <= TEST_ABSENT || status > TEST_ERROR)
        results_damage(results, json_get_string(item, "damaged") ?: "a line is no result");
    else if (results->count >= TEST_MAX_RESULTS || results->name_bytes > MAX_NAME_BYTES)
        results_damage(results, "it has too many tests");
    if (results->damage || !id || !group || !runner)
        return;
    struct test_group *owner = enter_group(results, group, runner);
    struct test_result *test = add_test(results, id);
    test->status = (enum test_status)status;
    test->group = owner;
    test->name = xstrdup_or_null(name);
    results->name_bytes += strlen(id) + (name ? strlen(name) : 0);
    if (message && *message && results->message_bytes < MAX_MESSAGE_BYTES) {
        test->message = xstrdup(message);
        results->message_bytes += strlen(message);
    }
    owner->counts[status]++;
    results->counts[status]++;
}

void results_finish(struct results *results, const char *command)
{
    if (results->damage) {
        struct results damaged = {.run = results->run, .damage = TAKE(results->damage)};
        results->run = (struct run){0};
        results_free(results);
        *results = damaged;
        free(results->run.findings.headline);
        results->run.findings.headline = xasprintf("its report is damaged: %s", results->damage);
    }
    results->known = true;
    if (results->run.status == 0 && !results->damage)
        add_test(results, command)->status = TEST_PASSED;
    else if (!results_failures(results))
        add_test(results, command)->status = TEST_FAILED;
}

void results_free(struct results *results)
{
    for (size_t i = 0; i < results->count; i++) {
        free(results->tests[i].name);
        free(results->tests[i].message);
    }
    for (size_t i = 0; i < results->groups.cap; i++) {
        struct test_group *group = results->groups.slots[i].value;
        if (group)
            free(group->runner);
        free(group);
    }
    free(results->tests);
    free(results->damage);
    table_free(&results->ids);
    table_free(&results->groups);
    runner_free_run(&results->run);
    *results = (struct results){0};
}

const struct test_result *results_find(const struct results *results, const char *id)
{
    uintptr_t number = (uintptr_t)table_get(&results->ids, id);
    return number ? &results->tests[number - 1] : NULL;
}

enum test_status results_status(const struct results *results, const char *id)
{
    const struct test_result *test = results_find(results, id);
    return test ? test->status : TEST_ABSENT;
}

const struct test_group *results_group(const struct results *results, const char *name)
{
    static const struct test_group none = {""};
    const struct test_group *group = table_get(&results->groups, name);
    return group ?: &none;
}

bool results_by_test(const struct results *results)
{
    return results->groups.len > 0;
}

size_t results_failures(const struct results *results)
{
    return results->counts[TEST_FAILED] + results->counts[TEST_ERROR];
}

struct test_counts results_counts(const struct results *results)
{
    if (!results_by_test(results))
        return results->run.findings.counts;
    return (struct test_counts){
        true, (int64_t)(results->counts[TEST_PASSED] + results->counts[TEST_FAILED]),
        (int64_t)results->counts[TEST_FAILED]};
}

void results_explain(const struct results *results, const struct strv *ids,
                     const struct runner *runner, struct run *out)
{
    size_t limit =
        runner->answer_bytes < RESULTS_MAX_TEXT ? runner->answer_bytes : RESULTS_MAX_TEXT;
    struct summary *summary = summary_new(runner->rules, runner->workspace->root, limit);
    const char *output = results->run.text ?: "";
    bool needs_output = false, any = false;
    for (size_t i = 0; i < (ids ? ids->len : results->count); i++) {
        const struct test_result *test =
            ids ? results_find(results, ids->items[i]) : &results->tests[i];
        if (!test || test->status < TEST_FAILED)
            continue;
        needs_output |= !test->message;
        if (!test->message)
            continue;
        AUTO_FREE char *text = xasprintf("FAILED %s\n%s%s", test->id, test->message,
                                         text_ends_with(test->message, "\n") ? "" : "\n");
        summary_add(summary, text, strlen(text));
        any = true;
    }
    if (needs_output || !any)
        summary_add(summary, output, results->run.ending);
    AUTO_BUF text = {0};
    *out = (struct run){.status = results->run.status, .started = results->run.started};
    summary_finish(summary, &text, &out->findings);
    if (!any) {
        /* Its own findings are about all of the output, and not what is left of it. */
        free(out->findings.headline);
        out->findings.headline = xstrdup(results->run.findings.headline ?: "");
        out->findings.errors = results->run.findings.errors;
        out->findings.signature = results->run.findings.signature;
    }
    out->findings.counts = results_counts(results);
    out->ending = text.len;
    buf_add_str(&text, output + results->run.ending);
    out->text = buf_take(&text);
}
