#include "agent/conversation.h"
#include "agent/kept.h"
#include "agent/options.h"
#include "agent/verify/output.h"
#include "agent/verify/verdict.h"
#include "common/base/fs.h"
#include "common/base/interrupt.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const struct cli_option options[] = {
    {"file", 'f', "FILE", "read the task from FILE; '-' is standard input"},
    {"continue", 0, NULL, "start although the box holds unapplied changes"},
    {"resume", 0, NULL, "go on with the box's last task; TASK is a further instruction"},
    {"output", 0, "DIR", "write the patch, the result, the events and report.md there"},
    CLI_JOIN_OPTION,
    {"keep-caps", 0, NULL, NULL},
    CLI_AGENT_OPTIONS,
    {0},
};

static int read_task_file(const char *name, struct buf *task, struct error *err)
{
    bool standard = streq(name, "-");
    AUTO_FD file = standard ? -1 : open(name, O_RDONLY | O_CLOEXEC);
    if ((standard || file >= 0) &&
        fd_read_all(standard ? STDIN_FILENO : file, task, AGENT_MAX_TASK) == 0) {
        json_decode_file(task);
        return 0;
    }
    if (errno == EFBIG)
        return error_usage(err, "the task is longer than %d MiB", AGENT_MAX_TASK >> 20);
    return error_usage(err, "cannot read the task from %s: %s", standard ? "standard input" : name,
                       strerror(errno));
}

/* Leaves `task` empty for a bare --resume. */
static int read_task(const struct cli_args *args, struct buf *task, struct error *err)
{
    const char *file = cli_value(args, "file");
    const char *operand = args->operands.len ? args->operands.items[0] : NULL;
    if (args->operands.len > 1) {
        error_usage(err, "unexpected argument '%s'", args->operands.items[1]);
        return error_hint(err, "put the task, and each command, in quotes");
    }
    if (file && operand)
        return error_usage(err, "give the task as an argument or with --file, not both");
    if (!file && !operand && cli_flag(args, "resume"))
        return 0;
    if (operand && !streq(operand, "-"))
        buf_add_str(task, operand);
    else if ((file || operand) && read_task_file(file ?: operand, task, err) < 0)
        return -1;
    if (strlen(buf_str(task)) != task->len)
        return error_usage(err, "the task is not text: it holds a NUL byte");
    if (strspn(buf_str(task), " \t\r\n") < task->len)
        return 0;
    error_usage(err, "%s", file || operand ? "the task is empty" : "agent needs a task");
    return error_hint(err, "for example: cordon agent \"fix the failing date parser\"");
}

/* An imported task has no commands of its own: the user's count, and else those that came with it.
 */
static int read_imported_commands(const struct cli_args *args, const struct policy *policy,
                                  const struct box *box, struct criteria_options *out,
                                  struct error *err)
{
    cli_free_check_options(out);
    return cli_read_check_options(args, policy->agent, true, out, err)
               ?: verdict_recall(box, out, err);
}

static int run_task(const struct cli_args *given, struct report *report, struct box **box,
                    struct error *err)
{
    AUTO_BUF task = {0};
    AUTO_WORKSPACE workspace = {0};
    AUTO_KEPT_ARGS recalled = {0};
    AUTO_STRV kept = {0};
    AUTO_POLICY policy = {0};
    AUTO_AGENT_OPTIONS read = {.options.kept = &kept};
    const struct cli_args *args = &recalled.args;
    if (read_task(given, &task, err) < 0 || cli_find_workspace(given, &workspace, err) < 0) {
        err->usage = true;
        return -1;
    }
    if (output_begin(cli_value(given, "output"), report, err) < 0 ||
        kept_recall(given, &workspace, &recalled, err) < 0 ||
        cli_load_policy(args, &workspace, "agent", &policy, err) < 0 ||
        cli_read_agent_options(args, &policy, &read, err) < 0 ||
        kept_list(args, &policy, &kept, err) < 0 ||
        cli_open_box(args, BOX_CREATE | BOX_SHARE, box, err) < 0 ||
        (recalled.task.imported &&
         read_imported_commands(args, &policy, *box, &read.options.criteria, err) < 0) ||
        (read.options.cancel_fd = interrupt_watch(err)) < 0)
        return -1;
    AUTO_AGENT *session = NULL;
    if (agent_open(*box, &read.options, report, &session, err) < 0)
        return -1;
    return agent_turn(session, &(struct agent_turn){.text = task.len ? task.data : NULL}, err);
}

static int run(const struct cli_args *args, struct error *err)
{
    if (cli_wants_conversation(args))
        return cli_converse(args, err);
    const char *output = cli_value(args, "output");
    struct report report = report_open(STDOUT_FILENO, cli_flag(args, "json"));
    AUTO_BOX *box = NULL;
    int outcome = run_task(args, &report, &box, err);
    if (outcome < 0 && err->usage)
        return -1;
    if (outcome < 0 && (report.json || output))
        agent_report_failure(&report, err);
    err->usage = false;
    if (output_finish(output, &report, box, outcome <= OUTCOME_ERROR ? NULL : err) < 0)
        return -1;
    return outcome <= OUTCOME_ERROR ? -1 : outcome_exit_status((enum outcome)outcome);
}

const struct cli_command cli_agent = {
    .name = "agent",
    .operands = "[TASK]",
    .summary = "Runs the coding agent on a task, in the jail, and checks its work.\n"
               "With no task, it starts a conversation on the terminal.\n"
               "--timeout limits the whole task (default 1h).",
    .options = options,
    .jail_options = cli_jail_options,
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .failure_status = EXIT_CORDON_FAILED,
    .run = run,
};
