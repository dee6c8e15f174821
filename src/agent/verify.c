#include "agent/verify/verify.h"

#include "agent/loop/task.h"
#include "agent/options.h"
#include "agent/tools/toolbox.h"
#include "agent/verify/baseline.h"
#include "agent/verify/commit.h"
#include "agent/verify/output.h"
#include "agent/verify/setup.h"
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/interrupt.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static const struct cli_option options[] = {
    CLI_CHECK_OPTIONS,
    {"output", 0, "DIR", "write the patch, the result, the events and report.md there"},
    {"commit", 0, "ID", NULL},
    {0},
};

/* In the order in which they must be freed. */
struct job {
    struct patch patch;
    struct verdict verdict;
    struct verifier verifier;
    struct criteria criteria;
    struct criteria_options options;
    struct task task;
    struct runner runner;
    struct policy policy;
    struct strv secrets;
    struct box *present; /* a throwaway copy, since a busy box goes on changing */
    struct box *box;
};

static void free_job(struct job *job)
{
    patch_free(&job->patch);
    verdict_free(&job->verdict);
    verifier_free(&job->verifier);
    criteria_free(&job->criteria);
    cli_free_check_options(&job->options);
    task_free(&job->task);
    failures_free(job->runner.rules);
    policy_free(&job->policy);
    strv_free(&job->secrets);
    box_close(&job->present);
    box_close(&job->box);
}

/* A box whose whole patch is one task's gets that task's verdict, which goes by where it began. */
static int find_origin(struct job *job)
{
    AUTO_LISTING earlier = {0};
    if (task_load_latest(job->box, &job->task, NULL) == 0 && !box_is_busy(job->box) &&
        job->task.head == box_head(job->box) && task_has_snapshots(&job->task, job->box) &&
        listing_read(job->box, (int)job->task.origin, &earlier, NULL) == 0 && !earlier.paths.len)
        return (int)job->task.origin;
    task_free(&job->task);
    return BOX_BASE;
}

static int open_job(const struct cli_args *args, struct job *job, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_ERROR unrecalled = {0};
    if (cli_find_workspace(args, &workspace, err) < 0 ||
        cli_load_policy(args, &workspace, "agent", &job->policy, err) < 0 ||
        cli_read_check_options(args, job->policy.agent, true, &job->options, err) < 0 ||
        cli_list_secrets(args, &job->policy, &job->secrets, err) < 0 ||
        cli_open_box_of(args, &workspace, 0, &job->box, err) < 0)
        return -1;
    job->verifier.report->secrets = &job->secrets;
    if (verdict_recall(job->box, &job->options, &unrecalled) < 0 && unrecalled.usage)
        return error_move(err, &unrecalled);
    if (unrecalled.message && unrecalled.code != ENOENT)
        report_remark(job->verifier.report, "%s", unrecalled.message);
    job->policy.as_root |= job->options.as_root;
    criteria_take_options(&job->criteria, &job->options);
    job->criteria.keeps_outputs = true;
    job->runner = (struct runner){.workspace = box_workspace(job->box),
                                  .ever_refused = &job->verifier.refused,
                                  .answer_bytes = TOOLBOX_DEFAULT_ANSWER,
                                  .cancel_fd = interrupt_watch(err),
                                  .deadline = clock_deadline(job->policy.limits.timeout_ms)};
    struct verifier *verifier = &job->verifier;
    verifier->criteria = &job->criteria;
    verifier->instructions = &job->task.instructions;
    verifier->runner = &job->runner;
    if (job->runner.cancel_fd < 0 || failures_load(&job->runner.rules, err) < 0 ||
        verifier_init(verifier, &job->policy, &job->options, err) < 0 ||
        patch_open_origin(job->box, find_origin(job), &verifier->origin, err) < 0)
        return -1;
    return box_fork(job->box, BOX_PRESENT, NULL, &job->present, err);
}

static int read_patch(struct job *job, struct error *err)
{
    return patch_read(&job->verifier.origin, &job->verifier.roles, job->present,
                      box_head(job->present), &job->patch, err);
}

/* Leaves the patch read, and the checks that it can affect run on the starting state. */
static int prepare(struct job *job, struct error *err)
{
    struct verifier *verifier = &job->verifier;
    if (read_patch(job, err) < 0)
        return -1;
    if (!job->patch.count)
        return 0;
    if (baseline_look_around(verifier, err) < 0 || setup_base(verifier, err) < 0)
        return -1;
    if (!job->criteria.began_empty) {
        if (baseline_detect(verifier, false, err) < 0)
            return -1;
        baseline_report_checks(verifier, NULL);
    }
    return verify_choose_checks(verifier, &job->patch, err) < 0 ? -1 : read_patch(job, err);
}

static int judge(struct job *job, struct listing *shown, struct error *err)
{
    struct verdict *verdict = &job->verdict;
    if (prepare(job, err) < 0 || verify_run(&job->verifier, &job->patch, verdict, err) < 0) {
        if (err->code != SERVICES_DOWN)
            return -1;
        verdict->outcome = OUTCOME_BLOCKED;
        verdict->reason = TAKE(err->message);
        error_clear(err);
    }
    if (listing_read(job->present, BOX_PRESENT, shown, err) < 0)
        return -1;
    char *contest = verdict->outcome >= OUTCOME_UNPROVEN ? verdict_contest(shown) : NULL;
    if (contest) {
        free(verdict->reason);
        verdict->reason = contest;
        verdict->outcome = OUTCOME_UNCHECKED;
    }
    return 0;
}

static int give_verdict(struct job *job, struct error *err)
{
    struct report *report = job->verifier.report;
    AUTO_LISTING shown = {0};
    if (judge(job, &shown, err) < 0) {
        bool interrupted = interrupt_seen(job->runner.cancel_fd);
        if (!interrupted && clock_left(job->runner.deadline) != 0)
            return -1;
        error_clear(err);
        enum outcome outcome = interrupted ? OUTCOME_INTERRUPTED : OUTCOME_BUDGET;
        report_send(report, verdict_new_result(outcome,
                                               interrupted ? "the checks did not finish"
                                                           : "the time is up (--timeout)",
                                               NULL, NULL));
        return outcome_exit_status(outcome);
    }
    const struct verdict *verdict = &job->verdict;
    AUTO_JSON *result = verdict_new_result(verdict->outcome, verdict->reason, verdict, &shown);
    verifier_describe(&job->verifier, job->present, result);
    if (box_flush(job->box, err) < 0 ||
        verdict_record(job->box, result, &job->criteria, &job->policy, err) < 0)
        return -1;
    if (shown.paths.len)
        verdict_suggest(result, job->box, "diff", "review the patch");
    if (shown.paths.len && verdict->outcome > OUTCOME_BLOCKED)
        verdict_suggest(result, job->box, "apply", "write it to your files");
    report_send(report, TAKE(result));
    return outcome_exit_status(verdict->outcome);
}

static int check_commit(struct job *job, const char *commit, struct error *err)
{
    AUTO_FREE char *failure = NULL;
    if (prepare(job, err) < 0 || setup_base(&job->verifier, err) < 0 ||
        verify_commit(&job->verifier, &job->patch, commit, &failure, err) < 0)
        return -1;
    AUTO_FREE char *line = text_printable_name(failure ?: "");
    if (failure)
        puts(line);
    return failure ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(const struct cli_args *args, struct error *err)
{
    const char *commit = cli_value(args, "commit");
    AUTO_FD nowhere = commit ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    struct report report = report_open(commit ? nowhere : STDOUT_FILENO, cli_flag(args, "json"));
    CLEANUP(free_job) struct job job = {.verifier.report = &report};
    const char *output = cli_value(args, "output");
    int status = output_begin(output, &report, err) < 0 || open_job(args, &job, err) < 0 ? -1
                 : commit ? check_commit(&job, commit, err)
                          : give_verdict(&job, err);
    if (status < 0 && err->usage)
        return -1;
    if (status < 0 && (report.json || output))
        report_send(&report, verdict_new_result(OUTCOME_ERROR, err->message, NULL, NULL));
    return output_finish(output, &report, job.present, status < 0 ? NULL : err) < 0 ? -1 : status;
}

const struct cli_command cli_verify = {
    .name = "verify",
    .summary = "Runs the project's checks on the box's patch, and gives the agent's verdict.\n"
               "It needs no model, and leaves the box as it is.",
    .options = options,
    .jail_options = cli_jail_options,
    .json = true,
    .failure_status = EXIT_CORDON_FAILED,
    .run = run,
};
