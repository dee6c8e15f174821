#include "agent/checks/run.h"

#include "agent/checks/detect.h"
#include "common/base/path.h"
#include "common/base/text.h"

#define REPORTS "/tmp/cordon-check"

enum { MAX_LINE = 1 << 20, MAX_SELECTED = 1000 };

static void select_line(struct buf *out, const struct test_group *group, const char *kind,
                        const char *value)
{
    if (!strchr(value, '\n'))
        buf_printf(out, "%s %s %s\n", group->runner, kind, value);
}

/* A runner may take an id to skip for a prefix. */
static bool starts_any(const struct strv *ids, const char *prefix)
{
    for (size_t i = 0; i < ids->len; i++)
        if (text_after(ids->items[i], prefix))
            return true;
    return false;
}

/* In the form that data/runners/start.sh describes. */
static void write_selection(const struct check_request *request, struct buf *out)
{
    const struct results *among = request->among;
    AUTO_TABLE groups = {0};
    AUTO_TABLE runners = {0};
    bool by_name = !request->whole_groups && request->ids->len <= MAX_SELECTED;
    for (size_t i = 0; i < request->ids->len; i++) {
        const struct test_result *test = results_find(among, request->ids->items[i]);
        if (!test || !test->group)
            return;
        by_name &= test->status != TEST_ERROR && !strstr(test->id, " #");
        table_put(&groups, test->group->name, NULL);
        table_put(&runners, test->group->runner, NULL);
    }
    for (size_t i = 0; i < among->groups.cap; i++) {
        const struct test_group *group = among->groups.slots[i].value;
        if (group && table_has(&runners, group->runner))
            select_line(out, group, table_has(&groups, group->name) ? "group" : "skip-group",
                        group->name);
    }
    for (size_t i = 0; i < among->count && by_name; i++) {
        const struct test_result *test = &among->tests[i];
        if (!test->group || !table_has(&groups, test->group->name))
            continue;
        if (!starts_any(request->ids, test->id))
            select_line(out, test->group, "skip-id", test->id);
        else if (test->name)
            select_line(out, test->group, "name", test->name);
    }
}

struct reader {
    struct results *results;
    struct buf line;
    bool ended;
};

static void take_results(void *context, const char *bytes, size_t len)
{
    struct reader *reader = context;
    for (const char *end = bytes + len; bytes < end && !reader->results->damage;) {
        const char *newline = memchr(bytes, '\n', end - bytes);
        buf_add(&reader->line, bytes, (newline ?: end) - bytes);
        if (reader->line.len > MAX_LINE)
            results_damage(reader->results, "a line is too long");
        if (!newline)
            return;
        if (!(reader->ended = streq(buf_str(&reader->line), TEST_RESULTS_END)))
            results_add_line(reader->results, buf_str(&reader->line), reader->line.len);
        buf_truncate(&reader->line, 0);
        bytes = newline + 1;
    }
}

static int read_results(const struct runner *runner, struct results *results, struct error *err)
{
    struct reader reader = {results};
    struct runner_script read = {"exec cat " JAIL_SH_ROOT REPORTS "/results",
                                 .consume = take_results, .context = &reader};
    int status = runner_script(runner, &read, err);
    buf_free(&reader.line);
    if (status == 0 && !reader.ended)
        results_damage(results, "it is cut short");
    return status < 0 ? -1 : 0;
}

int check_run(const struct runner *runner, const struct check *check,
              const struct check_request *request, struct results *out, struct error *err)
{
    const struct workspace *workspace = runner->workspace;
    AUTO_BUF selection = {0};
    if (request->ids)
        write_selection(request, &selection);
    AUTO_FREE char *cwd = check->folder ? path_join(workspace->root, check->folder) : NULL;
    AUTO_FREE char *way = cwd ? detect_in_folder(workspace, check->folder, "") : xstrdup("");
    /* The shell reports a folder that a patch has removed as any other failure. */
    const char *argv[] = {"sh",
                          "-c",
                          "cd \"$1\" && shift && exec \"$@\"",
                          "sh",
                          cwd ?: workspace->cwd,
                          SANDBOX_TOOL,
                          "check",
                          REPORTS,
                          workspace->root,
                          text_after(check->command, way) ?: check->command,
                          NULL};
    struct runner_job job = {
        argv, request->env, &selection, request->timeout_ms, request->progress, request->context};
    results_free(out);
    if (runner_job(runner, &job, &out->run, err) < 0 ||
        (out->run.exited && read_results(runner, out, err) < 0))
        return -1;
    results_finish(out, check->command);
    return 0;
}
