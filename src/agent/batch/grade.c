#include "agent/batch/grade.h"

#include "agent/batch/test_log.h"
#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

/* With the harness's own marks, its package can grade the log too. */
#define START ">>>>> Start Test Output"
#define END ">>>>> End Test Output"
#define EXIT_CODE ">>>>> Test Exit Code:"
#define NOT_APPLIED ">>>>> Patch Apply Failed"
#define TESTS_NOT_APPLIED ">>>>> Test Patch Apply Failed"

#define GRADE_PATCH "patch.diff"
#define GRADE_TEST_PATCH "test.diff"

static const char APPLY[] =
    "if [ -s \"$here/" GRADE_PATCH "\" ] && ! git apply -v \"$here/" GRADE_PATCH "\" &&\n"
    "    ! patch --batch --forward --fuzz=5 -p1 -i \"$here/" GRADE_PATCH "\"; then\n"
    "    echo '" NOT_APPLIED "'\n"
    "    exit 0\n"
    "fi\n"
    "set -uxo pipefail\n";

struct grader {
    const struct batch_task *task;
    cJSON *data;
    cJSON *lists[2];
    const char *parser;
};

static const struct {
    const char *key, *member;
    bool may_skip;
} LISTS[] = {{"FAIL_TO_PASS", "fail_to_pass", false}, {"PASS_TO_PASS", "pass_to_pass", true}};

static void free_grader(struct grader *grader)
{
    json_free(&grader->data);
    json_free(&grader->lists[0]);
    json_free(&grader->lists[1]);
}

static const char *look_up(const struct grader *grader, const char *member)
{
    const char *version = json_get_string(grader->task->answers, "version") ?: "";
    for (const cJSON *row = json_first(grader->data, "projects"); row; row = row->next)
        if (json_get(row, member) &&
            (!json_get(row, "repo") || json_is(row, "repo", grader->task->repository)) &&
            (!json_get(row, "versions") || data_matches(json_get(row, "versions"), version)))
            return json_get_string(row, member);
    return NULL;
}

/* The published data sets hold each list as JSON inside a string. */
static int read_list(const cJSON *answers, const char *key, cJSON **out, struct error *err)
{
    const char *text = json_get_string(answers, key);
    if (text)
        json_parse(text, strlen(text), 0, out, NULL);
    else
        *out = cJSON_Duplicate(json_get(answers, key), true);
    bool is_list = cJSON_IsArray(*out);
    for (const cJSON *id = is_list ? (*out)->child : NULL; id; id = id->next)
        is_list = is_list && cJSON_IsString(id);
    return is_list ? 0 : error_set(err, "it cannot be graded: \"%s\" must be a list of tests", key);
}

static int open_grader(const struct batch_task *task, struct grader *out, struct error *err)
{
    out->task = task;
    if (!task->is_instance)
        return error_set(err, "it cannot be graded: it is no SWE-bench instance");
    if (data_load("data/swe-bench/projects.json", &out->data, err) < 0 ||
        read_list(task->answers, LISTS[0].key, &out->lists[0], err) < 0 ||
        read_list(task->answers, LISTS[1].key, &out->lists[1], err) < 0)
        return -1;
    if (!out->lists[0]->child && !out->lists[1]->child)
        return error_set(err, "it cannot be graded: it lists no test");
    AUTO_TABLE none = {0};
    out->parser = json_get_string(task->answers, "log_parser") ?: look_up(out, "log");
    return test_log_parse(out->parser, "", 0, &none, err);
}

static void add_file(struct strv *files, const char *name)
{
    AUTO_FREE char *path = xstrndup(name, strcspn(name, "\t\r\n"));
    if (path_is_plain(path))
        strv_add_unique(files, path);
}

/* A rename has no other line that names its files, and a plain diff has no line of git's. */
static void list_files(const char *patch, struct strv *files)
{
    AUTO_STRV lines = {0};
    strv_split(&lines, patch, strlen(patch), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        const char *line = lines.items[i];
        if (text_after(line, "diff --git a/") && strstr(line, " b/"))
            add_file(files, strstr(line, " b/") + strlen(" b/"));
        else if (text_after(line, "+++ b/") && i && text_after(lines.items[i - 1], "--- "))
            add_file(files, text_after(line, "+++ b/"));
    }
}

static void add_argument(struct buf *script, const char *file, const char *modules_below)
{
    AUTO_FREE char *word = xstrdup(text_after(file, modules_below ?: "") ?: file);
    if (modules_below && text_ends_with(word, ".py"))
        *strrchr(word, '.') = '\0';
    for (char *slash; modules_below && (slash = strchr(word, '/'));)
        *slash = '.';
    buf_add_char(script, ' ');
    text_add_shell_word(script, word);
}

static void list_renamed(const char *patch, struct strv *files)
{
    static const char mark[] = "\nrename from ";
    for (const char *at = patch; (at = strstr(at, mark));)
        add_file(files, at += strlen(mark));
}

/* Whatever the patch did to the files of the hidden tests is undone first. */
static void write_own_script(const struct grader *grader, const char *test_patch,
                             struct buf *script)
{
    AUTO_STRV files = {0};
    AUTO_STRV undone = {0};
    list_files(test_patch, &files);
    list_renamed(test_patch, &undone);
    strv_extend(&undone, &files);
    buf_printf(script, "%s\nfor file in", look_up(grader, "prepare") ?: "");
    FOR_EACH(file, undone.items, undone.len)
        add_argument(script, *file, NULL);
    buf_add_str(script, "; do\n    git checkout -q ");
    text_add_shell_word(script, grader->task->commit);
    buf_add_str(script, " -- \"$file\" 2>/dev/null || rm -rf -- \"$file\"\ndone\n"
                        "[ ! -s \"$here/" GRADE_TEST_PATCH
                        "\" ] || git apply -v \"$here/" GRADE_TEST_PATCH "\" ||\n"
                        "    { echo '" TESTS_NOT_APPLIED "'; exit 0; }\n: '" START "'\n");
    buf_add_str(script, look_up(grader, "test"));
    FOR_EACH(file, files.items, files.len)
        if (!data_matches(json_get(grader->data, "not_tests"), *file))
            add_argument(script, *file, look_up(grader, "modules_below"));
    buf_add_str(script, "\n: '" END "'\n");
}

static void add_document(struct buf *script, const char *name, const char *text)
{
    AUTO_FREE char *end = fs_random_name(32);
    buf_printf(script, "cat >\"$here/%s\" <<'%s'\n%s%s%s\n", name, end, text,
               *text && !text_ends_with(text, "\n") ? "\n" : "", end);
}

int grade_write_script(const struct batch_task *task, const char *patch, struct buf *script,
                       struct error *err)
{
    CLEANUP(free_grader) struct grader grader = {0};
    AUTO_BUF body = {0};
    if (open_grader(task, &grader, err) < 0)
        return -1;
    const char *test_patch = json_get_string(task->answers, "test_patch");
    buf_add_str(&body, json_get_string(task->answers, "eval_script") ?: "");
    if (!body.len && !test_patch)
        return error_set(err,
                         "it cannot be graded: it has neither \"test_patch\" nor \"eval_script\"");
    if (!body.len)
        write_own_script(&grader, test_patch, &body);
    const char *line = strstr(body.data, END);
    if (!line)
        return error_set(err, "it cannot be graded: its \"eval_script\" lacks '" END "'");
    const char *rest = line + strcspn(line, "\n");
    while (line > body.data && line[-1] != '\n')
        line--;
    buf_add_str(script, "exec 2>&1 </dev/null\nhere=${0%/*}\n");
    add_document(script, GRADE_PATCH, patch);
    add_document(script, GRADE_TEST_PATCH, test_patch ?: "");
    buf_printf(script,
               "%s%.*stests_status=$?\n%.*s\necho \"" EXIT_CODE " $tests_status\"%s\nexit 0\n",
               APPLY, (int)(line - body.data), body.data, (int)(rest - line), line, rest);
    return 0;
}

static const char *find(const struct buf *log, const char *from, const char *mark)
{
    return memmem(from, log->len - (size_t)(from - buf_str(log)), mark, strlen(mark));
}

/* Leaves `*fault` NULL if the results can be believed. */
static int read_log(const struct grader *grader, const struct buf *log, struct table *tests,
                    const char **fault, struct error *err)
{
    const char *all = buf_str(log), *start = find(log, all, START);
    const char *end = start ? find(log, start, END) : NULL;
    if (!start && find(log, all, TESTS_NOT_APPLIED))
        return error_set(err, "it cannot be graded: its \"test_patch\" does not apply");
    *fault = find(log, all, NOT_APPLIED)       ? "the patch does not apply"
             : find(log, all, GRADE_TIMED_OUT) ? "the tests timed out"
             : !end                            ? "the tests did not run to their end"
                                               : NULL;
    if (*fault)
        return 0;
    if (test_log_parse(grader->parser, start, (size_t)(end - start), tests, err) < 0 ||
        (!tests->len && test_log_parse(grader->parser, all, log->len, tests, err) < 0))
        return -1;
    const char *code = find(log, all, EXIT_CODE);
    if (!tests->len)
        *fault = "no test reported a result";
    /* A patch can print lines that look like passes. */
    else if (code && strtol(code + strlen(EXIT_CODE), NULL, 10) != 0 &&
             !test_log_has_failure(tests))
        *fault = "the test command failed, though no test did";
    return 0;
}

static bool add_list(const struct grader *grader, size_t which, const struct table *tests,
                     cJSON *grade)
{
    bool needs_pass = !json_is(grader->task->answers, "eval_type", "fail_only");
    cJSON *list = json_add_object(grade, LISTS[which].member), *failed = cJSON_CreateArray();
    int64_t passed = 0;
    for (const cJSON *id = grader->lists[which]->child; id; id = id->next) {
        enum test_log_status status = test_log_find(tests, id->valuestring);
        if (needs_pass
                ? status == TEST_LOG_PASSED || (status == TEST_LOG_SKIPPED && LISTS[which].may_skip)
                : status != TEST_LOG_FAILED)
            passed++;
        else
            json_add_string(failed, NULL, id->valuestring);
    }
    json_add_int(list, "passed", passed);
    return !json_add(list, "failed", failed)->child;
}

static void add_localisation(const struct batch_task *task, const struct buf *patch, cJSON *grade)
{
    AUTO_STRV wanted = {0};
    AUTO_STRV changed = {0};
    list_files(json_get_string(task->answers, "patch") ?: "", &wanted);
    list_files(buf_str(patch), &changed);
    size_t found = 0;
    FOR_EACH(file, wanted.items, wanted.len)
        found += strv_contains(&changed, *file);
    json_add(grade, "localised",
             wanted.len ? cJSON_CreateBool(found == wanted.len) : cJSON_CreateNull());
}

int grade_judge(const struct batch_task *task, const struct buf *patch, const struct buf *log,
                cJSON **out, struct error *err)
{
    CLEANUP(free_grader) struct grader grader = {0};
    AUTO_TABLE tests = {0};
    const char *fault = NULL;
    if (open_grader(task, &grader, err) < 0 || read_log(&grader, log, &tests, &fault, err) < 0)
        return -1;
    cJSON *grade = *out = cJSON_CreateObject();
    bool is_resolved = !fault;
    for (size_t i = 0; i < ARRAY_LEN(LISTS); i++)
        is_resolved = add_list(&grader, i, &tests, grade) && is_resolved;
    json_add_bool(grade, "resolved", is_resolved);
    json_add_string(grade, "reason", fault);
    add_localisation(task, patch, grade);
    return 0;
}
