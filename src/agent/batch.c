#include "agent/batch/batch.h"
#include "agent/batch/report.h"
#include "agent/options.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/options/jail_options.h"
#include "host/options/print.h"

#include <fcntl.h>

enum { MAX_JOBS = 1024 };

static const struct cli_option options[] = {
    {"output", 'o', "DIR", "keep the results here, and resume from them"},
    {"jobs", 'j', "N", "run N tasks at once (default 1)"},
    {"shard", 0, "I/N", "run only every Nth task, starting with the Ith"},
    {"merge", 0, NULL, "run nothing; gather the shards in the folders given"},
    {"repositories", 0, "DIR|URL", "where SWE-bench's OWNER/NAME is (default: GitHub)"},
    {"rm", 0, NULL, "delete each finished task's checkout and box"},
    {"grade", 0, NULL, "grade each instance's patch by its hidden tests"},
    {"grade-timeout", 0, "DURATION", "end those tests after this long (default 30m)"},
    {"predictions", 0, "FILE|gold|empty", "run no agent, and grade these patches"},
    CLI_AGENT_OPTIONS,
    {0},
};

/* The agent starts in a task's workspace, where a relative path would name a stranger's file. */
static bool names_path(const struct cli_given *given)
{
    if (streq(given->option->name, "policy"))
        return strchr(given->value, '/') || text_ends_with(given->value, ".json");
    return *given->value != '~' && *given->value != '$' &&
           text_is_among(given->option->name, (const char *[]){"ro", "cow", "seccomp", NULL});
}

static bool is_for_jail(const struct cli_option *option)
{
    const struct cli_option *other = cli_jail_options;
    while (other->name && other != option)
        other++;
    return other->name;
}

static void list_arguments(const struct cli_args *args, const char *cwd, bool only_jail,
                           struct strv *out)
{
    static const char *const own[] = {
        "output", "jobs",  "shard",         "repositories", "rm",    "json", "directory",
        "quiet",  "grade", "grade-timeout", "predictions",  "image", NULL};
    for (size_t i = 0; i < args->given_count; i++) {
        const struct cli_given *given = &args->given[i];
        AUTO_FREE char *path = names_path(given) ? path_absolute(cwd, given->value) : NULL;
        if (text_is_among(given->option->name, own) || (only_jail && !is_for_jail(given->option)))
            continue;
        if (given->option->value)
            strv_printf(out, "--%s=%s", given->option->name, path ? path : given->value);
        else
            strv_printf(out, "--%s", given->option->name);
    }
}

/* A slip in an option should fail once and at once, not in every task. */
static int read_agent_options(const struct cli_args *args, const char *output, const char *cwd,
                              bool with_model, struct policy *policy,
                              struct cli_agent_options *read, struct error *err)
{
    const struct workspace nowhere = {.root = (char *)output, .cwd = (char *)cwd};
    /* The image may be a pattern, and has been checked with each task. */
    struct cli_args rest = *args;
    AUTO_FREE struct cli_given *given = rest.given = xcalloc(args->given_count, sizeof(*given));
    rest.given_count = 0;
    FOR_EACH(one, args->given, args->given_count)
        if (!streq(one->option->name, "image"))
            given[rest.given_count++] = *one;
    if (cli_load_policy(&rest, &nowhere, "agent", policy, err) < 0 ||
        cli_read_agent_options(&rest, policy, read, err) < 0)
        return -1;
    struct llm *llm = NULL;
    int opened = with_model ? llm_open(&read->options.llm, &llm, err) : 0;
    llm_close(llm);
    return opened;
}

/* A task in a folder of the user's may get its model from the settings for that workspace. */
static bool needs_usual_model(const char *output, struct batch_shard shard,
                              const struct batch_tasks *tasks)
{
    for (size_t i = (size_t)shard.number - 1; i < tasks->count; i += (size_t)shard.count) {
        const struct batch_task *task = &tasks->items[i];
        AUTO_JSON *result = batch_job_result(output, task->id, task);
        if (!result && !task->prediction && batch_needs_checkout(task))
            return true;
    }
    return false;
}

static int read_shard(const char *text, struct batch_shard *shard, struct error *err)
{
    *shard = (struct batch_shard){1, 1};
    if (!text)
        return 0;
    size_t len = strcspn(text, "/");
    AUTO_FREE char *first = xstrndup(text, len);
    int64_t number = 0, count = 0;
    if (!text[len] || units_parse_int(text + len + 1, 1, BATCH_MAX_SHARDS, &count, NULL) < 0 ||
        units_parse_int(first, 1, count, &number, NULL) < 0)
        return error_usage(err, "--shard takes I/N with I from 1 to N, not '%s'", text);
    *shard = (struct batch_shard){(int)number, (int)count};
    return 0;
}

static int read_tasks(const char *path, const char *name, struct batch_tasks *tasks,
                      struct error *err)
{
    AUTO_BUF text = {0};
    if (fs_read_file(AT_FDCWD, path, BATCH_MAX_FILE, &text, err) < 0)
        return -1;
    json_decode_file(&text);
    if (batch_tasks_parse(buf_str(&text), text.len, tasks, err) < 0)
        return error_wrap(err, "%s", name);
    for (size_t i = 0; i < tasks->problems.len; i++) {
        AUTO_ERROR problem = {0};
        error_set(&problem, "%s: %s", name, tasks->problems.items[i]);
        error_print(&problem);
    }
    return tasks->count ? 0 : error_set(err, "%s holds no task", name);
}

static int spell_images(const struct cli_args *args, const char *path, const char *cwd,
                        struct batch_tasks *tasks, struct error *err)
{
    const char *pattern = cli_value(args, "image");
    AUTO_FREE char *beside = path_parent(path);
    FOR_EACH(task, tasks->items, tasks->count)
        if (batch_task_spell_image(task, pattern, pattern ? cwd : beside, err) < 0)
            return error_wrap(err, "task %s", task->id);
    return 0;
}

static int read_predictions(const char *name, const char *output, const char *cwd,
                            struct batch_tasks *tasks, struct error *err)
{
    if (!name)
        return 0;
    FOR_EACH(task, tasks->items, tasks->count) {
        AUTO_FREE char *events = batch_job_file(output, task->id, "events.jsonl");
        if (access(events, F_OK) == 0) {
            error_usage(err, "--predictions would replace what the agent did in %s", output);
            return error_hint(err,
                              "choose another folder with -o, or grade that work with --grade");
        }
    }
    if (streq(name, "gold") || streq(name, "empty")) {
        FOR_EACH(task, tasks->items, tasks->count)
            task->prediction =
                xstrdup(streq(name, "gold") ? json_get_string(task->answers, "patch") ?: "" : "");
        return 0;
    }
    AUTO_FREE char *path = path_absolute(cwd, name);
    AUTO_BUF text = {0};
    if (fs_read_file(AT_FDCWD, path, BATCH_MAX_FILE, &text, err) < 0)
        return -1;
    json_decode_file(&text);
    return batch_tasks_predict(tasks, buf_str(&text), text.len, err) < 0
               ? error_wrap(err, "%s", name)
               : 0;
}

static int read_grading(const struct cli_args *args, const char **timeout, struct error *err)
{
    int64_t ms = 0;
    if (!cli_flag(args, "grade") && !cli_flag(args, "predictions"))
        return cli_flag(args, "grade-timeout") ? error_usage(err, "--grade-timeout needs --grade")
                                               : 0;
    *timeout = cli_value(args, "grade-timeout") ?: "30m";
    return units_parse_duration(*timeout, &ms, err) < 0 ? error_wrap(err, "--grade-timeout") : 0;
}

static int report(const struct cli_args *args, const char *output, struct batch_shard shard,
                  const struct batch_roll *roll, struct error *err)
{
    AUTO_JSON *made = NULL;
    if (batch_report_write(output, shard, roll, &made, err) < 0)
        return -1;
    if (cli_flag(args, "json"))
        cli_print_json(made);
    else
        batch_report_print(made, stdout);
    return batch_report_is_whole(made) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int merge(const struct cli_args *args, const char *output, const char *cwd,
                 struct error *err)
{
    AUTO_STRV folders = {0};
    AUTO_BATCH_ROLL roll = {0};
    for (size_t i = 0; i < args->operands.len; i++)
        strv_add_owned(&folders, path_absolute(cwd, args->operands.items[i]));
    if (!folders.len)
        strv_add(&folders, output);
    if (batch_roll_read(&folders, &roll, err) < 0 ||
        fs_make_folders(AT_FDCWD, output, 0777, err) < 0)
        return -1;
    return report(args, output, (struct batch_shard){1, 1}, &roll, err);
}

static int run_shard(const struct cli_args *args, const struct batch *batch,
                     struct batch_shard shard, const struct batch_tasks *tasks, struct error *err)
{
    AUTO_BATCH_ROLL roll = {0};
    AUTO_FREE const struct batch_task **chosen = xcalloc(tasks->count, sizeof(*chosen));
    for (size_t i = (size_t)shard.number - 1; i < tasks->count; i += (size_t)shard.count) {
        chosen[roll.ids.len] = &tasks->items[i];
        strv_add(&roll.ids, tasks->items[i].id);
        strv_add(&roll.folders, batch->output);
    }
    if (fs_make_folders(AT_FDCWD, batch->output, 0777, err) < 0 ||
        batch_plan_write(batch->output, shard, &roll.ids, err) < 0 ||
        batch_run(batch, chosen, roll.ids.len, err) < 0)
        return -1;
    int status = report(args, batch->output, shard, &roll, err);
    return status == 0 && tasks->problems.len ? EXIT_FAILURE : status;
}

static int run_tasks(const struct cli_args *args, const char *output, const char *cwd,
                     struct error *err)
{
    const char *jobs_text = cli_value(args, "jobs"), *place = cli_value(args, "repositories");
    struct batch_shard shard;
    int64_t jobs = 1;
    if (args->operands.len != 1)
        return error_usage(err, "batch takes one file of tasks");
    if (jobs_text && units_parse_int(jobs_text, 1, MAX_JOBS, &jobs, err) < 0)
        return error_wrap(err, "--jobs");
    AUTO_FREE char *path = path_absolute(cwd, args->operands.items[0]);
    AUTO_BATCH_TASKS tasks = {0};
    AUTO_POLICY policy = {0};
    AUTO_AGENT_OPTIONS read = {0};
    const char *grade_timeout = NULL;
    if (read_shard(cli_value(args, "shard"), &shard, err) < 0 ||
        read_grading(args, &grade_timeout, err) < 0 ||
        read_tasks(path, args->operands.items[0], &tasks, err) < 0 ||
        spell_images(args, path, cwd, &tasks, err) < 0 ||
        read_predictions(cli_value(args, "predictions"), output, cwd, &tasks, err) < 0 ||
        read_agent_options(args, output, cwd, needs_usual_model(output, shard, &tasks), &policy,
                           &read, err) < 0)
        return -1;
    AUTO_FREE char *repositories = !place                       ? xstrdup("https://github.com")
                                   : batch_source_is_url(place) ? xstrdup(place)
                                                                : path_absolute(cwd, place);
    AUTO_STRV arguments = {0};
    AUTO_STRV for_jail = {0};
    list_arguments(args, cwd, false, &arguments);
    list_arguments(args, cwd, true, &for_jail);
    const struct batch batch = {
        .output = output,
        .file = path,
        .repositories = repositories,
        .agent_arguments = &arguments,
        .jobs = (int)jobs,
        .removes = cli_flag(args, "rm"),
        .image_size = policy.limits.image_size.value,
        .grade_timeout = grade_timeout,
        .jail_arguments = &for_jail,
        .setup = &read.options.criteria.setup,
        .setup_allow = &read.options.criteria.setup_allow,
    };
    return run_shard(args, &batch, shard, &tasks, err);
}

static int run(const struct cli_args *args, struct error *err)
{
    const char *start = cli_value(args, "directory");
    if (!cli_value(args, "output"))
        return error_usage(err, "batch needs -o DIR, a folder for the results");
    if (cli_flag(args, "box"))
        return error_usage(err, "--box does not go with batch: each task gets a box of its own");
    AUTO_FREE char *cwd = realpath(start ? start : ".", NULL);
    if (!cwd)
        return error_sys(err, "cannot work in %s", start ? start : "the current folder");
    AUTO_FREE char *output = path_absolute(cwd, cli_value(args, "output"));
    return (cli_flag(args, "merge") ? merge : run_tasks)(args, output, cwd, err);
}

const struct cli_command cli_batch = {
    .name = "batch",
    .operands = "TASKS.jsonl",
    .summary = "Run many agent tasks, each in a box of its own. Run it again to resume.",
    .options = options,
    .jail_options = cli_jail_options,
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};
