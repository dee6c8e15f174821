#include "cli/foreground.h"

#include "cli/detach.h"
#include "common/base/fd.h"
#include "common/base/fs.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/egress/network.h"
#include "host/jail/diagnose/diagnose.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"
#include "host/sandbox/sandbox.h"
#include "host/sandbox/share.h"
#include "host/sandbox/watch.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

const struct cli_option cli_foreground_options[] = {
    {"rm", 0, NULL, "work in a throwaway fork of the box"},
    CLI_JOIN_OPTION,
    {"detach", 0, NULL, "go on in the background, and print the path of the log"},
    {"snapshot-every", 0, "DURATION", "take snapshots while the command runs"},
    {"stats", 0, NULL, "report time, CPU and peak memory, and which limits held"},
    {"log-refused", 0, NULL, "name each system call that the seccomp filter refuses"},
    {"as-check", 0, NULL, NULL},
    {0},
};

enum {
    TAIL_BYTES = 16 << 10,
    /* A detached command that has not failed by then counts as started. */
    DETACH_AFTER_MS = 300,
    DAY_MS = 24 * 3600 * 1000,
};

struct follower {
    struct jail_command command;
    int64_t interval_ms; /* between snapshots, or 0 */
    int started;         /* see cli_detach(); or -1 */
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
static void take_snapshot(struct follower *follower)
{
    AUTO_ERROR err = {0};
    if (sandbox_snapshot(follower->sandbox, &follower->step, &err) < 0 && !follower->warned) {
        remark("no snapshot was taken: %s", err.message);
        follower->warned = true;
    }
}

static bool tick(void *context)
{
    struct follower *follower = context;
    if (follower->started >= 0)
        fd_write_all(follower->started, "", 1);
    else if (follower->interval_ms)
        take_snapshot(follower);
    fd_close(&follower->started);
    follower->command.tick_ms = follower->interval_ms ? follower->interval_ms : DAY_MS;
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
               "@cargo, @go or @maven");
}

static void report_reason(const struct jail_result *result)
{
    /* Why a command never ran is an error, which -q does not drop. */
    if (result->reason &&
        (result->end == JAIL_END_NOT_STARTED || result->status == EXIT_CORDON_FAILED))
        error_print(&(struct error){.message = result->reason});
    else if (result->reason)
        remark("%s", result->reason);
}

static void report(const struct cli_args *args, struct sandbox *sandbox,
                   const struct policy *policy, const struct jail_result *result,
                   const struct buf *tail)
{
    report_reason(result);
    if (!result->reason && result->status != EXIT_CORDON_FAILED && is_own_failure(result->status) &&
        !remark_is_quiet())
        explain_failure(sandbox, policy, tail);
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

static int run_in_new_jail(const struct cli_args *args, struct box *box,
                           const struct policy *policy, struct follower *follower,
                           struct error *err)
{
    AUTO_SANDBOX *sandbox = NULL;
    const struct sandbox_options options = {.policy = policy,
                                            .shared = !cli_flag(args, "rm"),
                                            .takes_saves = true,
                                            .checks = cli_flag(args, "as-check"),
                                            .step = follower->step};
    if (sandbox_open(box, &options, &sandbox, err) < 0)
        return -1;
    follower->sandbox = sandbox;
    struct jail_result result = {0};
    if (sandbox_run(sandbox, &follower->command, &result, err) < 0)
        return -1;
    report(args, sandbox, policy, &result, &follower->tail);
    free(result.reason);
    /* A throwaway box has nothing to seal. */
    return !cli_flag(args, "rm") && sandbox_close(sandbox, err) < 0 ? -1 : result.status;
}

static int run_in_shared_jail(struct share *share, struct follower *follower, struct error *err)
{
    struct jail_result result = {0};
    __attribute__((unused)) AUTO_NETWORK *network = network_follow(box_folder(share->box));
    host_watch_catch_up(share->box, GIT_SYNC_FOLLOW);
    if (jail_run(share->jail, &follower->command, &result, err) < 0)
        return -1;
    report_reason(&result);
    free(result.reason);
    /* So that what it wrote has its merge base before the user can save again. */
    host_watch_catch_up(share->box, GIT_SYNC_FOLLOW);
    return share_close(share, err) < 0 ? -1 : result.status;
}

static bool needs_own_jail(const struct cli_args *args)
{
    return cli_flag(args, "rm") || cli_flag(args, "snapshot-every") || cli_flag(args, "stats") ||
           cli_flag(args, "log-refused");
}

struct opening {
    const struct cli_args *args;
    const struct workspace *workspace;
    struct box **box;
};

static int own_box(void *context, struct error *err)
{
    const struct opening *opening = context;
    return open_box(opening->args, opening->workspace, opening->box, err);
}

static int run(const struct cli_args *args, const struct workspace *workspace,
               const struct policy *policy, struct follower *follower, struct error *err)
{
    AUTO_SHARE share = {0};
    AUTO_BOX *box = NULL;
    struct opening opening = {args, workspace, &box};
    const struct share_request request = {workspace, cli_box_name(args), policy, own_box, &opening};
    int joined = needs_own_jail(args) ? own_box(&opening, err) : share_enter(&request, &share, err);
    if (joined < 0)
        return -1;
    return joined ? run_in_shared_jail(&share, follower, err)
                  : run_in_new_jail(args, box, policy, follower, err);
}

int cli_run_foreground(const struct cli_args *args, const struct jail_command *command,
                       const char *label, struct error *err)
{
    struct follower follower = {.started = -1};
    AUTO_POLICY policy = {0};
    AUTO_WORKSPACE workspace = {0};
    if (parse_interval(args, &follower.interval_ms, err) < 0 ||
        cli_find_workspace(args, &workspace, err) < 0 ||
        cli_load_policy(args, &workspace, "default", &policy, err) < 0)
        return -1;
    bool detaches = cli_flag(args, "detach");
    int status = detaches ? cli_detach(args, &follower.started, err) : 0;
    if (detaches && follower.started < 0)
        return status;

    /* So that a bare `rollback` undoes the whole command, and not just its last stretch. */
    AUTO_FREE char *group = follower.interval_ms ? fs_random_name(12) : NULL;
    follower.step = (struct box_step){.kind = "command", .label = label, .group = group};
    follower.command = (struct jail_command){
        .argv = command->argv,
        .io = JAIL_IO_FOREGROUND,
        .interactive = command->interactive,
        .log_refused = cli_flag(args, "log-refused"),
        .output = keep_tail,
        .tick = detaches || follower.interval_ms ? tick : NULL,
        .tick_ms = detaches ? DETACH_AFTER_MS : follower.interval_ms,
        .context = &follower,
        .timeout_ms = policy.limits.timeout_ms,
    };
    status = run(args, &workspace, &policy, &follower, err);
    buf_free(&follower.tail);
    return status;
}
