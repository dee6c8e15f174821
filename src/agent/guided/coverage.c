#include "agent/guided/coverage.h"

#include "agent/guided/edit.h"
#include "agent/guided/test_fork.h"
#include "common/base/text.h"

#include <math.h>
#include <stdio.h>

#define LOG "/tmp/cordon-probes"

enum { MAX_SINGLE_RUNS = 3, MAX_COUNTS = 4 << 20 };

/* A condition shares in the blame of the branch that it opens. A statement that raises an error
 * runs only in failing tests, but is seldom the cause. */
static const double CONDITION_SHARE = 0.8, RAISE_SHARE = 0.2;

struct probe {
    const struct code_file *file;
    size_t line;
    double last_run, in_failed, in_all; /* how often it fired */
    bool in_first;
    int in_single_runs;
};

struct coverage {
    struct test_fork fork;
    int64_t timeout_ms;
    struct probe *probes; /* by file, then by line */
    size_t count;
    int single_runs;
};

static void free_coverage(struct coverage *coverage)
{
    test_fork_close(&coverage->fork);
    free(coverage->probes);
}

static int compare_probes(const void *a, const void *b)
{
    const struct probe *one = a, *other = b;
    return strcmp(one->file->path, other->file->path)
               ?: (one->line > other->line) - (one->line < other->line);
}

static bool takes_probes(const struct code_function *function)
{
    const cJSON *syntax = function->file->syntax;
    const char *unless = json_get_string(syntax, "unless");
    return function->statement_count && json_get_string(syntax, "probe") &&
           !(unless && strstr(function->file->lines.items[code_signature(function)], unless));
}

static void place_probes(struct coverage *coverage, const struct suspects *suspects)
{
    for (size_t i = 0; i < suspects->count; i++) {
        const struct code_function *function = suspects->items[i].function;
        for (size_t k = 0; takes_probes(function) && k < function->statement_count; k++)
            *PUSH(coverage->probes, coverage->count) =
                (struct probe){function->file, function->statements[k]};
    }
    if (!coverage->count)
        return;
    /* A nested function's statements are also those of the function around it. */
    qsort(coverage->probes, coverage->count, sizeof(struct probe), compare_probes);
    size_t kept = 1;
    for (size_t i = 1; i < coverage->count; i++)
        if (compare_probes(&coverage->probes[i], &coverage->probes[kept - 1]))
            coverage->probes[kept++] = coverage->probes[i];
    coverage->count = kept;
}

/* Writes the file of the probe `*next`, and moves that on to the next file. */
static int write_probed(struct coverage *coverage, size_t *next, struct error *err)
{
    const struct code_file *file = coverage->probes[*next].file;
    const char *prelude = json_get_string(file->syntax, "prelude");
    const char *after = json_get_string(file->syntax, "after");
    AUTO_FREE char *log = jail_plan_locate(sandbox_plan(coverage->fork.runner.sandbox), LOG);
    AUTO_BUF text = {0};
    for (size_t i = 0; i < file->lines.len; i++) {
        const char *line = file->lines.items[i];
        if (prelude && (!after || (i && text_after(file->lines.items[i - 1], after)))) {
            prompts_fill(&text, TAKE(prelude), "log", log, NULL);
            buf_add_char(&text, '\n');
        }
        if (*next < coverage->count && coverage->probes[*next].file == file &&
            coverage->probes[*next].line == i) {
            AUTO_FREE char *id = xasprintf("%zu", (*next)++);
            buf_add(&text, line, edit_indent(line));
            prompts_fill(&text, json_get_string(file->syntax, "probe"), "log", log, "id", id, NULL);
            buf_add_char(&text, '\n');
        }
        buf_printf(&text, "%s\n", line);
    }
    return code_write(&coverage->fork.runner, file->path, &text, err);
}

/* Sets each probe's `last_run`. Returns whether any fired. */
static int run_probed(struct coverage *coverage, const struct strv *ids, struct error *err)
{
    const struct runner *runner = &coverage->fork.runner;
    AUTO_TESTS tests = {0};
    AUTO_BUF counts = {0};
    struct runner_script count = {
        .text =
            "awk '{ runs[$0]++ } END { for (id in runs) print id, runs[id] }' " JAIL_SH_ROOT LOG,
        .output = &counts,
        .max = MAX_COUNTS};
    if (runner_script(runner, &(struct runner_script){": >" JAIL_SH_ROOT LOG}, err) < 0 ||
        test_fork_run(&coverage->fork, ids, coverage->timeout_ms, &tests, err) < 0 ||
        runner_script(runner, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < coverage->count; i++)
        coverage->probes[i].last_run = 0;
    AUTO_STRV lines = {0};
    strv_split(&lines, buf_str(&counts), counts.len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        char *rest;
        size_t id = strtoul(lines.items[i], &rest, 10);
        if (id < coverage->count)
            coverage->probes[id].last_run = (double)strtoul(rest, NULL, 10);
    }
    return lines.len > 0;
}

/* Runs a few failing tests, far apart, each alone; then all that fail; then all. */
static int measure(struct coverage *coverage, const struct strv *failed, struct error *err)
{
    size_t singles = failed->len < MAX_SINGLE_RUNS ? failed->len : MAX_SINGLE_RUNS;
    for (size_t run = 0; run < singles; run++) {
        AUTO_STRV one = {0};
        strv_add(&one, failed->items[run * failed->len / singles]);
        int fired = run_probed(coverage, &one, err);
        if (fired < 0 || (!fired && !run))
            return fired;
        coverage->single_runs++;
        FOR_EACH(probe, coverage->probes, coverage->count) {
            probe->in_first |= !run && probe->last_run > 0;
            probe->in_single_runs += probe->last_run > 0;
            probe->in_failed += probe->last_run;
        }
    }
    if (failed->len > singles && run_probed(coverage, failed, err) < 0)
        return -1;
    for (size_t i = 0; failed->len > singles && i < coverage->count; i++)
        coverage->probes[i].in_failed =
            fmax(coverage->probes[i].in_failed, coverage->probes[i].last_run);
    if (!test_fork_is_whole(&coverage->fork, failed->items[0]) &&
        run_probed(coverage, NULL, err) < 0)
        return -1;
    for (size_t i = 0; i < coverage->count; i++)
        coverage->probes[i].in_all =
            fmax(coverage->probes[i].in_failed, coverage->probes[i].last_run);
    return 1;
}

/* Like Ochiai's coefficient, with runs of the statement in the place of tests. */
static double score_statement(const struct coverage *coverage, const struct code_file *file,
                              size_t line)
{
    const struct probe *probe = bsearch(&(struct probe){file, line}, coverage->probes,
                                        coverage->count, sizeof(*probe), compare_probes);
    if (!probe || !probe->in_first)
        return 0;
    double reach = (double)probe->in_single_runs / coverage->single_runs;
    return reach * reach * sqrt(probe->in_failed / probe->in_all);
}

static bool is_raise(const char *line)
{
    line += edit_indent(line);
    return text_after(line, "raise ") || text_after(line, "throw ") || text_after(line, "panic");
}

/* A line belongs to the last statement before it that is indented no deeper, as `elif` does to its
 * `if`. Returns the best score. */
static double score_lines(const struct coverage *coverage, struct suspect *suspect)
{
    const struct code_function *function = suspect->function;
    char *const *lines = function->file->lines.items;
    double best = 0;
    for (size_t i = function->first, next = 0; i < function->end; i++) {
        while (next < function->statement_count && function->statements[next] <= i)
            next++;
        size_t own = next;
        while (own && edit_indent(lines[function->statements[own - 1]]) > edit_indent(lines[i]))
            own--;
        double score =
            own ? score_statement(coverage, function->file, function->statements[own - 1]) : 0;
        if (score > 0 && next < function->statement_count)
            score = fmax(score, CONDITION_SHARE * score_statement(coverage, function->file,
                                                                  function->statements[next]));
        if (own && is_raise(lines[function->statements[own - 1]]))
            score *= RAISE_SHARE;
        best = fmax(best, suspect->lines[i - function->first] *= score);
    }
    for (size_t i = 0; best > 0 && i < function->end - function->first; i++)
        suspect->lines[i] /= best;
    return best;
}

int coverage_refine(const struct guided_job *job, struct box *from, const struct strv *failed,
                    int64_t timeout_ms, struct suspects *suspects, struct error *err)
{
    CLEANUP(free_coverage) struct coverage coverage = {.timeout_ms = timeout_ms};
    place_probes(&coverage, suspects);
    if (!coverage.count)
        return 0;
    if (test_fork_open(job, from, &coverage.fork, err) < 0)
        return -1;
    for (size_t next = 0; next < coverage.count;)
        if (write_probed(&coverage, &next, err) < 0)
            return -1;
    int measured = measure(&coverage, failed, err);
    if (measured <= 0)
        return measured;
    size_t kept = 0;
    for (size_t i = 0; i < suspects->count; i++) {
        struct suspect suspect = suspects->items[i];
        /* What was measured says far more than names do. */
        if (takes_probes(suspect.function))
            suspect.score = pow(suspect.score, 0.2) * pow(score_lines(&coverage, &suspect), 2);
        else
            suspect.score /= 4;
        if (suspect.score > 0)
            suspects->items[kept++] = suspect;
        else
            free(suspect.lines);
    }
    suspects->count = kept;
    suspects_sort(suspects);
    return 0;
}
