#include "review/apply/apply.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/live.h"
#include "host/box/project.h"
#include "host/box/store.h"
#include "host/options/open_box.h"
#include "host/options/print.h"
#include "host/sandbox/share.h"
#include "host/sandbox/watch.h"
#include "review/commits/branch.h"
#include "review/commits/commits.h"
#include "review/options.h"
#include "review/show/choose.h"
#include "review/show/summary.h"
#include "review/show/verdict.h"

#include <errno.h>
#include <unistd.h>

/* Returns 1, or 0 if the workspace has never had a box. */
static int open_journal(const struct cli_review *state, struct box *owned,
                        struct review_journal *journal, struct error *err)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    AUTO_ERROR failure = {0};
    if (box_project_claim(&state->workspace, false, err) < 0)
        return -1;
    if (box_store_open(state->workspace.root, false, &store, &failure) < 0)
        return failure.code == ENOENT ? 0 : error_move(err, &failure);
    if (review_journal_open(&state->workspace, store.folder, CLI_APPLY_MARKER, owned, journal,
                            err) < 0)
        return -1;
    return 1;
}

/* What a report tells of besides the list of changes. */
struct outcome {
    int result; /* -1 if conflicts stopped it */
    cJSON *commits;
    cJSON *verdict;
    struct review_branch branch;
};

#define AUTO_OUTCOME CLEANUP(free_outcome) struct outcome

static void free_outcome(struct outcome *outcome)
{
    json_free(&outcome->commits);
    json_free(&outcome->verdict);
    review_branch_free(&outcome->branch);
}

static int report_json(const struct cli_args *args, const struct cli_review *state,
                       const struct outcome *outcome, struct error *err)
{
    AUTO_JSON *object = cli_review_report(args, state);
    json_add_bool(object, "applied", outcome->result == 0 && !cli_flag(args, "dry-run"));
    if (review_summary_json(&state->review, false, SIZE_MAX, object, err) < 0)
        return -1;
    json_add(object, "verdict",
             outcome->verdict ? cJSON_Duplicate(outcome->verdict, true) : cJSON_CreateNull());
    cJSON *list = json_add(object, "undoes_uncommitted", cJSON_CreateArray());
    for (size_t i = 0; i < state->review.count; i++)
        if (state->review.changes[i].conflict == REVIEW_UNCOMMITTED &&
            state->review.changes[i].selected && !state->review.changes[i].dropped)
            json_add_path(list, NULL, state->review.changes[i].path);
    if (outcome->branch.name) {
        json_add_path(object, "branch", outcome->branch.name);
        json_add_string(object, "commit", outcome->branch.commit);
    }
    cli_print_json(object);
    return outcome->result;
}

static int report(const struct cli_args *args, const struct cli_review *state,
                  const struct outcome *outcome, struct error *err)
{
    int result = outcome->result;
    struct review_tally tally = review_tally(&state->review);
    bool dry = cli_flag(args, "dry-run"), undo = cli_flag(args, "undo");

    if (cli_flag(args, "json"))
        return report_json(args, state, outcome, err);
    if (result < 0 && !dry)
        return -1;
    review_summary_write(&state->review, false, text_wants_colour(STDOUT_FILENO), stdout);
    fflush(stdout);
    if (result < 0)
        return -1;
    review_verdict_remark(outcome->verdict);
    if (!tally.selected)
        remark("no file to %s%s", undo ? "put back" : "apply",
               outcome->commits && !dry ? "; 'cordon apply --undo' takes back the rest" : "");
    else if (dry)
        remark("nothing was written");
    else if (undo)
        remark("undid %zu change%s", tally.written, text_plural(tally.written));
    else
        remark("applied %zu change%s; 'cordon apply --undo' goes back", tally.written,
               text_plural(tally.written));
    return 0;
}

static int apply_box(const struct cli_args *args, struct cli_review *state, bool is_running,
                     struct error *err)
{
    bool dry = cli_flag(args, "dry-run");
    AUTO_REVIEW_JOURNAL journal = REVIEW_JOURNAL_INIT;
    review_attributes_start(&journal.attributes);
    if (cli_review_open_box(args, dry || is_running ? 0 : BOX_OWN, state, err) < 0)
        return -1;
    /* What is written now would come back as a save, before the box knows it for its own. */
    if (is_running)
        box_hold_arrivals(state->box, true);
    /* The host is only read once no other apply can be writing to it. */
    if (open_journal(state, dry ? NULL : state->box, &journal, err) < 0 ||
        (is_running && box_pin(state->box, err) < 0) || cli_review_list(args, state, err) < 0 ||
        review_commits_check(state->commits, err) < 0)
        return -1;
    AUTO_OUTCOME outcome = {review_check_conflicts(&state->review, err)};
    if (outcome.result == 0 && state->box) {
        if (cli_flag(args, "patch") && (review_choose(&state->review, err) < 0 ||
                                        review_select(&state->review, &state->request, err) < 0))
            return -1;
        if (review_verdict_read(&state->review, &outcome.verdict, err) < 0 ||
            review_commits_prepare(state->commits, cli_flag(args, "sign"), dry, &outcome.commits,
                                   err) < 0 ||
            (!dry && review_apply(&journal, &state->review, outcome.commits, err) < 0))
            return -1;
    }
    return report(args, state, &outcome, err);
}

/* As one of its clients, it keeps a running jail from being sealed or mounted anew. */
static int apply(const struct cli_args *args, struct cli_review *state, struct error *err)
{
    AUTO_SHARE share = {0};
    int joined = cli_flag(args, "dry-run")
                     ? 0
                     : share_visit(&state->workspace, cli_box_name(args), &share, err);
    if (joined <= 0)
        return joined < 0 ? -1 : apply_box(args, state, false, err);
    host_watch_catch_up(share.box, GIT_SYNC_PULL);
    int result = apply_box(args, state, true, err);
    if (state->box)
        box_release_arrivals(state->box);
    host_watch_catch_up(share.box, GIT_SYNC_PULL);
    return result < 0 ? -1 : share_close(&share, err);
}

static int make_branch(const struct cli_args *args, struct cli_review *state, struct error *err)
{
    state->request.from = BOX_BASE;
    if (cli_review_open_box(args, 0, state, err) < 0 || cli_review_list(args, state, err) < 0)
        return -1;
    if (!state->box)
        return error_set(err, "there are no changes to commit");
    AUTO_OUTCOME outcome = {0};
    const struct review_branch_request wish = {cli_value(args, "branch"),
                                               cli_value(args, "message"), cli_flag(args, "sign"),
                                               cli_flag(args, "dry-run")};
    if (review_check_conflicts(&state->review, err) < 0 ||
        review_check_content(&state->review, err) < 0 ||
        review_verdict_read(&state->review, &outcome.verdict, err) < 0 ||
        review_branch_make(&state->review, &state->request, &wish, &outcome.branch, err) < 0)
        return -1;
    if (cli_flag(args, "json"))
        return report_json(args, state, &outcome, err);
    size_t held = review_tally(&state->review).held;
    if (held)
        remark("%zu held file%s left out; --held takes them in", held, text_plural(held));
    review_summary_remark(&state->review);
    review_verdict_remark(outcome.verdict);
    if (outcome.branch.commit)
        remark("committed %.7s to a new branch; your files and the box are as they were",
               outcome.branch.commit);
    else
        remark("nothing was written");
    puts(outcome.branch.name);
    return 0;
}

static int undo(const struct cli_args *args, struct cli_review *state, struct error *err)
{
    AUTO_REVIEW_JOURNAL journal = REVIEW_JOURNAL_INIT;
    AUTO_REVIEW_RECORD applied = REVIEW_RECORD_INIT;
    AUTO_ERROR failure = {0};
    bool dry = cli_flag(args, "dry-run"), named = cli_flag(args, "box") || text_env("CORDON_BOX");
    review_attributes_start(&journal.attributes);
    int found = open_journal(state, NULL, &journal, err);
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, "there is no apply to undo");
    /* This is a retry, and must not take back the apply before that one too. */
    if (journal.finished_undo)
        return cli_flag(args, "json") ? report_json(args, state, &(struct outcome){0}, err) : 0;
    if (review_undo_find(&journal, named ? cli_box_name(args) : NULL, &applied, err) < 0)
        return -1;
    if (box_open(&state->workspace, applied.box, dry ? 0 : BOX_OWN, &state->box, &failure) < 0 &&
        failure.code != ENOENT)
        return error_move(err, &failure);
    if ((!state->request.paths.len &&
         review_commits_check_undo(&state->workspace, applied.commits, err) < 0) ||
        review_undo_list(&journal, &applied, &state->request, &state->review, err) < 0 ||
        cli_review_check_paths(args, state, err) < 0)
        return -1;
    struct outcome outcome = {review_check_conflicts(&state->review, err)};
    if (outcome.result == 0 && !dry &&
        review_undo(&journal, &applied, &state->request, &state->review, state->box, err) < 0)
        return -1;
    return report(args, state, &outcome, err);
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_CLI_REVIEW state = CLI_REVIEW_INIT;
    bool branch = cli_flag(args, "branch");
    if (cli_flag(args, "message") && !branch)
        return error_usage(err, "-m goes with --branch");
    if (branch && (cli_flag(args, "undo") || cli_flag(args, "markers")))
        return error_usage(err, "--branch does not go with --undo or --markers");
    if (cli_flag(args, "patch") && (branch || cli_flag(args, "undo") || cli_flag(args, "json")))
        return error_usage(err, "--patch does not go with --branch, --undo or --json");
    if (cli_review_parse(args, &state, err) < 0)
        return -1;
    if (cli_flag(args, "recover") || cli_flag(args, "prune")) {
        AUTO_REVIEW_JOURNAL journal = REVIEW_JOURNAL_INIT;
        int found = open_journal(&state, NULL, &journal, err);
        const char *before = cli_value(args, "prune");
        if (found <= 0 || !before)
            return found < 0 ? -1 : 0;
        return review_journal_prune(&journal, strtoll(before, NULL, 10), err);
    }
    return (branch ? make_branch : cli_flag(args, "undo") ? undo : apply)(args, &state, err);
}

const struct cli_command cli_apply = {
    .name = "apply",
    .operands = "[PATH...]",
    .summary = "Write the box's changes to the host, as 'cordon diff' shows them.",
    .options =
        (const struct cli_option[]){
            {"dry-run", 'n', NULL, "say what would be written, and write nothing"},
            {"patch", 'p', NULL, "ask about each hunk, and leave the others in the box"},
            {"undo", 0, NULL, "take back the latest apply, keeping newer edits"},
            {"branch", 0, "[NAME]", "put the box's commits and own hunks on a new branch instead"},
            {"message", 'm', "MESSAGE", "with --branch, the commit's message"},
            {"sign", 0, NULL, "sign the commits on the host, as commit.gpgsign does"},
            CLI_SELECTION_OPTIONS,
            CLI_CONFLICT_OPTIONS,
            {"recover", 0, NULL, NULL},
            {"prune", 0, "TIME", NULL},
            {0},
        },
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};
