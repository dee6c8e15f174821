#include "agent/tools/runner.h"

#include "agent/tools/logs.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <errno.h>
#include <inttypes.h>

enum { TICK_MS = 500, PROGRESS_MS = 10 * 1000 };
enum { OWN_TIMEOUT_MS = 120 * 1000, MAX_MAP_TOKENS = 2000 };

static const char *const unattended[] = {
    "PAGER=cat",
    "GIT_PAGER=cat",
    "MANPAGER=cat",
    "EDITOR=true",
    "VISUAL=true",
    "GIT_EDITOR=true",
    "GIT_SEQUENCE_EDITOR=true",
    "GIT_TERMINAL_PROMPT=0",
    /* A killed command would otherwise lose what it had printed. */
    "PYTHONUNBUFFERED=1",
    /* Python takes cached code for current after an edit of the same size in the same second. */
    "PYTHONDONTWRITEBYTECODE=1",
    NULL,
};

/* Half a second is enough to see a command that fails at once. */
static const char background[] =
    "shell=$(command -v bash) || shell=sh\n"
    "set -- \"$1\" \"${TMPDIR:-/tmp}/$2\"\n"
    "\"$shell\" -c \"$1\" >\"$2\" 2>&1 &\n"
    "for _ in 1 2 3 4 5; do\n"
    "    sleep 0.1\n"
    "    kill -0 $! 2>/dev/null || { cat \"$2\"; wait $!; exit; }\n"
    "done\n"
    "head -c 65536 \"$2\"\n"
    "echo \"[running in the background as process $!; its output goes to $2]\"";

static int execute(const struct runner *runner, struct jail_command command,
                   struct jail_result *result, struct error *err)
{
    int left = clock_left(runner->deadline);
    if (left >= 0 && left < command.timeout_ms)
        command.timeout_ms = left + 1;
    command.cancel_fd = runner->cancel_fd;
    if (sandbox_run(runner->sandbox, &command, result, err) < 0)
        return -1;
    if (result->end == JAIL_END_CANCELLED || clock_left(runner->deadline) == 0)
        return error_code(err, ECANCELED, "the command was cancelled");
    return 0;
}

struct listener {
    struct summary *summary;
    struct log log;
    const struct runner_job *job;
    int64_t started, next_progress;
};

static bool tick(void *context)
{
    struct listener *listener = context;
    if (clock_ms() >= listener->next_progress) {
        listener->next_progress = clock_ms() + PROGRESS_MS;
        listener->job->progress(listener->job->context, clock_ms() - listener->started);
    }
    return true;
}

static void listen_to(void *context, int stream, const char *bytes, size_t len)
{
    (void)stream;
    struct listener *listener = context;
    summary_add(listener->summary, bytes, len);
    if (listener->log.folder)
        logs_add(&listener->log, bytes, len);
}

static void add_ending(struct buf *text, const struct jail_result *result, int64_t timeout_ms)
{
    AUTO_FREE char *limit = units_format_duration(timeout_ms);
    if (result->end == JAIL_END_TIMED_OUT)
        buf_printf(text, "[timed out after %s and was killed]", limit);
    else if (result->reason)
        buf_printf(text, "[exit status %d: %s]", result->status, result->reason);
    else
        buf_printf(text, "[exit status %d]", result->status);
}

static void add_refusals(const struct runner *runner, bool failed, struct buf *text)
{
    enum { SHOWN = 5, KEPT = 100 };
    AUTO_STRV hosts = {0};
    sandbox_take_refused(runner->sandbox, &hosts);
    if (!hosts.len)
        return;
    if (runner->refused)
        strv_extend(runner->refused, &hosts);
    for (size_t i = 0; runner->ever_refused && runner->ever_refused->len < KEPT && i < hosts.len;
         i++)
        strv_add_unique(runner->ever_refused, hosts.items[i]);
    buf_add_str(text, "\n[the sandbox refused connections to");
    for (size_t i = 0; i < hosts.len && i < SHOWN; i++)
        buf_printf(text, "%s %.300s", i ? "," : "", hosts.items[i]);
    buf_add_str(text, failed ? "; only the user can allow a host, so do not retry]" : "]");
}

static void add_note(struct buf *text, const char *note)
{
    if (!note)
        return;
    buf_add_str(text, "\n[");
    text_add_printable(text, note, strlen(note));
    buf_add_char(text, ']');
}

/* No model could guess that a file is hidden, or that the jail cannot map its owner. */
static void explain_failure(const struct runner *runner, const char *const *argv, struct buf *text)
{
    AUTO_FREE char *missed = sandbox_explain(runner->sandbox, argv, buf_str(text), false);
    AUTO_FREE char *owners = jail_tells_of_overflow(buf_str(text), text->len)
                                 ? jail_plan_explain_owners(sandbox_plan(runner->sandbox), true)
                                 : NULL;
    add_note(text, missed);
    add_note(text, owners);
}

int runner_job(const struct runner *runner, const struct runner_job *job, struct run *out,
               struct error *err)
{
    struct listener listener = {
        summary_new(runner->rules, runner->workspace->root, runner->answer_bytes),
        logs_begin(runner->logs),
        job,
        clock_ms(),
    };
    struct jail_result result = {0};
    struct jail_command command = {.argv = job->argv,
                                   .env = job->env,
                                   .input = job->input,
                                   .merge_errors = true,
                                   .output = listen_to,
                                   .tick = job->progress ? tick : NULL,
                                   .tick_ms = TICK_MS,
                                   .context = &listener,
                                   .timeout_ms = job->timeout_ms};
    int ran = execute(runner, command, &result, err);

    AUTO_BUF text = {0};
    *out = (struct run){.status = result.status,
                        .started = result.end != JAIL_END_NOT_STARTED,
                        .exited = result.end == JAIL_END_EXITED,
                        .elapsed_ms = clock_ms() - listener.started};
    long number = logs_end(&listener.log, summary_finish(listener.summary, &text, &out->findings));
    out->ending = text.len;
    if (number)
        buf_printf(&text, "[%s log: %s" SANDBOX_LOGS "/%ld.log]\n",
                   listener.log.incomplete ? "start of the" : "whole",
                   sandbox_plan(runner->sandbox)->root ?: "", number);
    size_t ending = text.len;
    add_ending(&text, &result, job->timeout_ms);
    if (result.end != JAIL_END_EXITED || !*out->findings.headline) {
        free(out->findings.headline);
        out->findings.headline = xstrndup(text.data + ending + 1, text.len - ending - 2);
    }
    if (result.status != 0)
        explain_failure(runner, job->argv, &text);
    add_refusals(runner, result.status != 0, &text);
    out->text = buf_take(&text);
    free(result.reason);
    return ran;
}

static int run_and_summarise(const struct runner *runner, const char *const *argv,
                             int64_t timeout_ms, struct run *out, struct error *err)
{
    return runner_job(runner, &(struct runner_job){argv, unattended, NULL, timeout_ms}, out, err);
}

int runner_run(const struct runner *runner, const char *command, int64_t timeout_ms,
               struct run *out, struct error *err)
{
    const char *argv[] = {"bash", "-c", command, NULL};
    int ran = run_and_summarise(runner, argv, timeout_ms, out, err);
    if (ran < 0 || out->started || out->status != EXIT_NOT_FOUND)
        return ran;
    runner_free_run(out);
    argv[0] = "sh";
    return run_and_summarise(runner, argv, timeout_ms, out, err);
}

int runner_run_for(const struct runner *runner, const char *command, int64_t wait_ms,
                   int64_t timeout_ms, struct run *out, struct error *err)
{
    if (!wait_ms || timeout_ms <= wait_ms)
        return runner_run(runner, command, timeout_ms, out, err);
    AUTO_FREE char *wait = xasprintf("%" PRId64, wait_ms);
    AUTO_FREE char *timeout = xasprintf("%" PRId64, timeout_ms);
    const char *argv[] = {SANDBOX_TOOL, "detach", wait, timeout, command, NULL};
    return run_and_summarise(runner, argv, timeout_ms, out, err);
}

int runner_start(const struct runner *runner, const char *command, struct run *out,
                 struct error *err)
{
    AUTO_FREE char *name = fs_random_name(6);
    AUTO_FREE char *log = xasprintf("background-%s.log", name);
    const char *argv[] = {"sh", "-c", background, "sh", command, log, NULL};
    return run_and_summarise(runner, argv, OWN_TIMEOUT_MS, out, err);
}

void runner_free_run(struct run *run)
{
    free(TAKE(run->text));
    summary_findings_free(&run->findings);
}

struct collector {
    struct buf *streams[2];
    size_t max;
    const struct runner_script *script; /* or NULL */
};

static void collect(void *context, int stream, const char *bytes, size_t len)
{
    struct collector *collector = context;
    struct buf *out = collector->streams[stream - 1];
    if (stream == 1 && collector->script && collector->script->consume)
        collector->script->consume(collector->script->context, bytes, len);
    if (!out || out->len >= collector->max)
        return;
    size_t room = collector->max - out->len;
    buf_add(out, bytes, len < room ? len : room);
}

static int run_and_collect(const struct runner *runner, const char *const *argv,
                           const struct buf *input, struct collector *collector, struct error *err)
{
    struct jail_result result = {0};
    struct jail_command command = {.argv = argv,
                                   .env = unattended,
                                   .input = input,
                                   .output = collect,
                                   .context = collector,
                                   .timeout_ms = OWN_TIMEOUT_MS};
    int ran = execute(runner, command, &result, err);
    if (result.reason)
        collect(collector, 2, result.reason, strlen(result.reason));
    free(result.reason);
    return ran < 0 ? -1 : result.status;
}

int runner_script(const struct runner *runner, const struct runner_script *script,
                  struct error *err)
{
    AUTO_STRV argv = {0};
    strv_add_all(&argv, (const char *[]){"sh", "-c", script->text, "sh", NULL});
    if (script->arguments)
        strv_add_all(&argv, script->arguments);
    struct collector collector = {{script->output}, script->max, script};
    return run_and_collect(runner, (const char *const *)argv.items, script->input, &collector, err);
}

int runner_tool(const struct runner *runner, const char *name, const cJSON *arguments,
                struct buf *answer, struct error *err)
{
    size_t map_tokens = runner->answer_bytes / 4;
    AUTO_FREE char *bytes = xasprintf("%zu", runner->answer_bytes);
    AUTO_FREE char *tokens =
        xasprintf("%zu", map_tokens < MAX_MAP_TOKENS ? map_tokens : MAX_MAP_TOKENS);
    const char *argv[] = {SANDBOX_TOOL,  "--root", runner->workspace->root,
                          "--max-bytes", bytes,    "--tokens",
                          tokens,        name,     NULL};
    AUTO_BUF input = {0};
    AUTO_BUF output = {0};
    AUTO_BUF errors = {0};
    if (arguments)
        json_print(&input, arguments);
    if (runner->retrieval && retrieval_serves(name)) {
        argv[ARRAY_LEN(argv) - 2] = NULL;
        const struct retrieval_call call = {.sandbox = runner->sandbox,
                                            .name = name,
                                            .options = argv + 1,
                                            .arguments = arguments,
                                            .input = &input,
                                            .max_bytes = runner->answer_bytes,
                                            .timeout_ms = OWN_TIMEOUT_MS,
                                            .deadline = runner->deadline,
                                            .cancel_fd = runner->cancel_fd};
        return retrieval_answer(runner->retrieval, &call, answer, err);
    }
    struct collector collector = {{&output, &errors}, runner->answer_bytes};
    int status = run_and_collect(runner, argv, &input, &collector, err);
    if (status < 0)
        return -1;
    if (status > 1) {
        buf_printf(answer, "%s failed with status %d. ", name, status);
        text_add_printable(answer, buf_str(&errors), errors.len);
        return 1;
    }
    text_add_utf8(answer, buf_str(&output), output.len);
    return status;
}
