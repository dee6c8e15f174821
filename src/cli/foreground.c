#include "cli/foreground.h"

#include "common/base/fd.h"
#include "common/base/fs.h"
#include "common/base/remark.h"
#include "common/base/units.h"
#include "host/egress/network.h"
#include "host/jail/diagnose/diagnose.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"
#include "host/sandbox/sandbox.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

const struct cli_option cli_foreground_options[] = {
    {"rm", 0, NULL, "work in a throwaway fork of the box"},
    {"snapshot-every", 0, "DURATION", "take snapshots while the command runs"},
    {"stats", 0, NULL, "report time, CPU and peak memory, and which limits held"},
    {"log-refused", 0, NULL, "name each system call that the seccomp filter refuses"},
    {0},
};

enum { TAIL_BYTES = 16 << 10 };

struct follower {
    struct sandbox *sandbox;
    struct box_step step;
    bool warned;
    struct buf tail; /* the end of the output, which may tell why the command failed */
};

static void keep_tail(void *context, int stream, const char *bytes, size_t len)
{
    (void)stream;
    struct buf *tail = &((struct follower *)context)->tail;
    size_t kept = len < TAIL_BYTES ? len : TAIL_BYTES;
    buf_add(tail, bytes + len - kept, kept);
    if (tail->len > 2 * TAIL_BYTES)
        buf_consume(tail, tail->len - TAIL_BYTES);
}

/* A snapshot that fails is no reason to end the user's command. */
static bool take_snapshot(void *context)
{
    struct follower *follower = context;
    AUTO_ERROR err = {0};
    if (sandbox_snapshot(follower->sandbox, &follower->step, &err) < 0 && !follower->warned) {
        remark("no snapshot was taken: %s", err.message);
        follower->warned = true;
    }
    return true;
}

static int parse_interval(const struct cli_args *args, int64_t *ms, struct error *err)
{
    const char *text = cli_value(args, "snapshot-every");
    if (!text)
        return 0;
    if (cli_flag(args, "rm"))
        return error_usage(err, "--snapshot-every is of no use with --rm, which keeps nothing");
    if (units_parse_duration(text, ms, err) < 0)
        return error_wrap(err, "--snapshot-every");
    return *ms > 0 ? 0 : error_usage(err, "--snapshot-every: the duration must be above zero");
}

static int open_box(const struct cli_args *args, const struct workspace *workspace,
                    struct box **out, struct error *err)
{
    if (!cli_flag(args, "rm"))
        return cli_open_box_of(args, workspace, BOX_CREATE | BOX_OWN, out, err);
    AUTO_BOX *origin = NULL;
    if (cli_open_box_of(args, workspace, cli_box_is_default(args) ? BOX_CREATE : 0, &origin, err) <
        0)
        return -1;
    return box_fork(origin, BOX_PRESENT, NULL, out, err);
}

/* git fails with 128 and ssh with 255; what lies between is a signal. */
static bool is_own_failure(int status)
{
    enum { SIGNALLED = 128 };
    return status && (status <= SIGNALLED || status >= SIGNALLED + NSIG);
}

/* Names what the jail may have had to do with a failure. */
static void explain_failure(struct sandbox *sandbox, const struct policy *policy,
                            const struct buf *tail)
{
    bool overflow = jail_tells_of_overflow(tail->data, tail->len);
    AUTO_FREE char *owners = jail_plan_explain_owners(sandbox_plan(sandbox), overflow);
    if (owners)
        remark("%s", owners);
    AUTO_ERROR listener = {0};
    if (tail->len &&
        memmem(tail->data, tail->len, "ross-device link", strlen("ross-device link")) &&
        diagnose_listener(&listener) < 0)
        remark("%s\nhint: %s", listener.message, listener.hint);
    /* A proxy tells what it refused by itself. */
    if (!network_has_proxy(policy) && jail_sought_network(sandbox_jail(sandbox)))
        remark("the command seems to want the network, which a jail does not have\n"
               "hint: open a host with --allow HOST, or a package index with --allow @pip, @npm, "
               "@cargo or @go");
}

static void report(const struct cli_args *args, struct sandbox *sandbox,
                   const struct policy *policy, const struct jail_result *result,
                   const struct buf *tail)
{
    /* Why a command never ran is an error, which -q does not drop. */
    if (result->end == JAIL_END_NOT_STARTED || result->status == EXIT_CORDON_FAILED) {
        if (result->reason)
            error_print(&(struct error){.message = result->reason});
    } else if (result->reason) {
        remark("%s", result->reason);
    } else if (is_own_failure(result->status) && !remark_is_quiet()) {
        explain_failure(sandbox, policy, tail);
    }
    bool may_lack_file = result->end == JAIL_END_NOT_STARTED || is_own_failure(result->status);
    const char *const *argv = (const char *const *)args->operands.items;
    AUTO_FREE char *missed = may_lack_file && argv && !args->command->guest && !remark_is_quiet()
                                 ? sandbox_explain(sandbox, argv, buf_str(tail), true)
                                 : NULL;
    if (missed)
        remark("%s", missed);
    if (cli_flag(args, "stats")) {
        AUTO_BUF stats = {0};
        jail_report(sandbox_jail(sandbox), &stats);
        fd_write_all(STDERR_FILENO, stats.data, stats.len);
    }
}

int cli_run_foreground(const struct cli_args *args, const struct jail_command *command,
                       const char *label, struct error *err)
{
    int64_t interval_ms = 0;
    AUTO_POLICY policy = {0};
    AUTO_BOX *box = NULL;
    AUTO_WORKSPACE workspace = {0};
    if (parse_interval(args, &interval_ms, err) < 0 ||
        cli_find_workspace(args, &workspace, err) < 0 ||
        cli_load_policy(args, &workspace, "default", &policy, err) < 0 ||
        open_box(args, &workspace, &box, err) < 0)
        return -1;

    /* So that a bare `rollback` undoes the whole command, and not just its last stretch. */
    AUTO_FREE char *group = interval_ms ? fs_random_name(12) : NULL;
    struct follower follower = {.step = {.kind = "command", .label = label, .group = group}};
    AUTO_SANDBOX *sandbox = NULL;
    const struct sandbox_options options = {.policy = &policy, .step = follower.step};
    if (sandbox_open(box, &options, &sandbox, err) < 0)
        return -1;
    follower.sandbox = sandbox;

    struct jail_command foreground = {
        .argv = command->argv,
        .io = JAIL_IO_FOREGROUND,
        .interactive = command->interactive,
        .log_refused = cli_flag(args, "log-refused"),
        .output = keep_tail,
        .tick = interval_ms ? take_snapshot : NULL,
        .tick_ms = interval_ms,
        .context = &follower,
        .timeout_ms = policy.limits.timeout_ms,
    };
    struct jail_result result = {0};
    int ran = sandbox_run(sandbox, &foreground, &result, err);
    if (ran == 0)
        report(args, sandbox, &policy, &result, &follower.tail);
    free(result.reason);
    buf_free(&follower.tail);
    if (ran < 0)
        return -1;
    /* A throwaway box has nothing to seal. */
    if (!cli_flag(args, "rm") && sandbox_close(sandbox, err) < 0)
        return -1;
    return result.status;
}
