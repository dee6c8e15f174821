#include "agent/guided/judge.h"

#include "agent/guided/edit.h"
#include "common/base/clock.h"
#include "common/base/text.h"

/* A wrong edit often loops for ever, so tests get only a few times what they took without one. */
enum { SLOWDOWN = 3, SPARE_MS = 15000 };

static int run_timed(const struct judge *judge, const struct strv *ids, int64_t *timeout_ms,
                     struct guided_tests *out, struct error *err)
{
    int64_t began = clock_ms();
    int ran = test_fork_run(&judge->warm, ids, 0, out, err);
    *timeout_ms = SLOWDOWN * (clock_ms() - began) + SPARE_MS;
    return ran;
}

/* By its id, or by the name that the id ends with. */
static bool is_named(const char *task, const char *id)
{
    size_t end = strcspn(id, "[("), start = end;
    while (start && edit_is_word_char(id[start - 1]))
        start--;
    AUTO_FREE char *name = xstrndup(id + start, end - start);
    return edit_find_word(task, id) ||
           (strcasestr(name, "test") == name && strlen(name) > 5 && edit_find_word(task, name));
}

/* If the task names some of the failing tests, the others are not its business. */
static void choose_goals(struct judge *judge, size_t turn)
{
    AUTO_STRV named = {0};
    for (size_t i = 0; i < judge->failed_before.len; i++)
        if (is_named(judge->job->task, judge->failed_before.items[i]))
            strv_add(&named, judge->failed_before.items[i]);
    const struct strv *goals = named.len ? &named : &judge->failed_before;
    for (size_t i = 0; i < goals->len; i++)
        strv_add(&judge->goals, goals->items[(turn + i) % goals->len]);
}

int judge_open(struct judge *judge, size_t turn, struct error *err)
{
    AUTO_TESTS tests = {0};
    if (test_fork_open(judge->job, judge->job->box, &judge->warm, err) < 0 ||
        run_timed(judge, NULL, &judge->all_ms, &tests, err) < 0)
        return -1;
    strv_extend(&judge->failed_before, &tests.failed);
    choose_goals(judge, turn);
    if (!judge->goals.len)
        return 0;
    judge->output = TAKE(tests.output);
    struct strv first = {.items = judge->goals.items, .len = 1};
    judge->one_ms = judge->all_ms;
    if (test_fork_is_whole(&judge->warm, first.items[0]))
        return test_fork_seal(&judge->warm, err);
    if (run_timed(judge, &first, &judge->one_ms, &tests, err) < 0)
        return -1;
    if (!tests.passed) {
        free(judge->output);
        judge->output = TAKE(tests.output);
    }
    return test_fork_seal(&judge->warm, err);
}

void judge_free(struct judge *judge)
{
    test_fork_close(&judge->warm);
    strv_free(&judge->failed_before);
    strv_free(&judge->goals);
    free(judge->output);
}

static bool is_worth_testing(const struct judge *judge, const struct code_function *function,
                             size_t first, size_t end, const struct strv *lines)
{
    const struct code_file *file = function->file;
    char *const *old = file->lines.items;
    if (edit_open_brackets(lines->items, lines->len, file->comment) !=
        edit_open_brackets(old + first, end - first, file->comment))
        return false;
    AUTO_BUF before = {0};
    AUTO_BUF after = {0};
    buf_printf(&before, "%s\n", file->path);
    buf_printf(&after, "%s\n", file->path);
    edit_add_normal(&before, old + function->first, function->end - function->first, file->comment);
    edit_add_normal(&after, old + function->first, first - function->first, file->comment);
    edit_add_normal(&after, lines->items, lines->len, file->comment);
    edit_add_normal(&after, old + end, function->end - end, file->comment);
    if (buf_equal(&before, &after) || table_has(judge->job->tried, after.data))
        return false;
    table_put(judge->job->tried, after.data, NULL);
    return true;
}

/* Sets how many goals still fail, and returns a word for the result; or NULL. */
static const char *run_tests(struct judge *judge, const char *path, const struct buf *bytes,
                             size_t *left, struct error *err)
{
    AUTO_TEST_FORK fork = {0};
    AUTO_TESTS tests = {0};
    struct strv first = {.items = judge->goals.items, .len = 1};
    *left = judge->goals.len;
    if (test_fork_open(judge->job, judge->warm.box, &fork, err) < 0 ||
        code_write(&fork.runner, path, bytes, err) < 0 ||
        test_fork_run(&fork, &first, judge->one_ms, &tests, err) < 0)
        return NULL;
    if (strv_contains(&tests.failed, first.items[0]))
        return "fails";
    if (!test_fork_is_whole(&fork, first.items[0]) &&
        test_fork_run(&fork, NULL, judge->all_ms + judge->one_ms, &tests, err) < 0)
        return NULL;
    size_t failing = 0;
    for (size_t i = 0; i < tests.failed.len; i++) {
        if (!strv_contains(&judge->failed_before, tests.failed.items[i]))
            return "breaks";
        failing += strv_contains(&judge->goals, tests.failed.items[i]);
    }
    *left = failing;
    return !failing ? "passes" : failing < judge->goals.len ? "helps" : "fails";
}

int judge_edit(struct judge *judge, const struct code_function *function, size_t first, size_t end,
               const struct strv *lines, struct error *err)
{
    struct guided_repair *best = judge->best;
    if (best->complete || !is_worth_testing(judge, function, first, end, lines))
        return 0;
    const char *path = function->file->path;
    AUTO_BUF bytes = {0};
    code_add_spliced(function->file, first, end, lines, &bytes);
    size_t left;
    const char *result = run_tests(judge, path, &bytes, &left, err);
    if (!result)
        return -1;
    judge->tested++;

    AUTO_FREE char *text = strv_join(lines, "\n");
    cJSON *event = report_new("sample");
    json_add_string(event, "path", path);
    json_add_string(event, "function", function->name);
    json_add_int(event, "line", (int64_t)first + 1);
    json_add_int(event, "replaces", (int64_t)(end - first));
    json_add_string(event, "text", text);
    json_add_string(event, "result", result);
    report_send(judge->job->report, event);

    size_t mended = judge->goals.len - left;
    if (mended <= best->mended)
        return 0;
    guided_free_repair(best);
    *best = (struct guided_repair){xstrdup(path), xstrdup(function->name), bytes, mended, !left};
    bytes = (struct buf){0};
    return 0;
}
