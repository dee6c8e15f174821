#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/changed.h"
#include "host/box/sweep.h"
#include "host/box/view.h"
#include "host/options/open_box.h"
#include "host/options/print.h"
#include "host/sandbox/git_state.h"
#include "review/changes/held.h"
#include "review/changes/outside.h"
#include "review/commits/commits.h"
#include "review/options.h"
#include "review/show/summary.h"
#include "review/show/verdict.h"

#include <unistd.h>

/* Remarks only, so a box that cannot be read is left for `list` to report. */
static bool holds_changes(const struct workspace *workspace, const char *name,
                          const struct review_outputs *outputs)
{
    AUTO_BOX *box = NULL;
    AUTO_REVIEW review = REVIEW_INIT;
    if (box_open(workspace, name, 0, &box, NULL) < 0 ||
        review_list(box, NULL, REVIEW_HOST, BOX_PRESENT, &review, NULL) < 0)
        return false;
    const char *skipped = NULL;
    for (size_t i = 0; i < review.count; i++) {
        const struct review_change *change = &review.changes[i];
        if (skipped && path_below(change->path, skipped))
            continue;
        if (review_glob_covers(&outputs->globs, change->path) ||
            (!change->implied && review_outputs_in_folder(outputs, change->path)))
            skipped = change->path;
        else if (!change->implied)
            return true;
    }
    return false;
}

static void mention_other_boxes(const struct workspace *workspace, const char *own)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    AUTO_STRV names = {0};
    AUTO_REVIEW_OUTPUTS outputs = {0};
    AUTO_STRV holders = {0};
    if (remark_is_quiet() || box_store_open(workspace->root, false, &store, NULL) < 0 ||
        box_list(&store, &names, NULL) < 0)
        return;
    for (size_t i = 0; i < names.len; i++)
        if (!streq(names.items[i], own) && review_outputs_load(&outputs, NULL) == 0 &&
            holds_changes(workspace, names.items[i], &outputs))
            strv_add(&holders, names.items[i]);
    AUTO_FREE char *list = strv_join(&holders, ", ");
    if (holders.len)
        remark("other boxes hold changes: %s; see 'cordon list'", list);
}

/* The list is of a fork that has caught up with the host, so it does not show what a jail lacks. */
static void mention_older_files(struct box *box, const struct review_commits *commits)
{
    AUTO_GIT_STATE git = git_state_read(box);
    AUTO_VIEW view = {0};
    AUTO_STRV paths = {0};
    FOR_EACH(repo, git.repos.items, git.repos.count) {
        if (!git_state_commit(&git, repo) ||
            (!view.layers && box_view_open(box, BOX_PRESENT, BOX_WORKSPACE, &view, NULL) < 0))
            continue;
        FOR_EACH(entry, view.entries, view.count)
            if (path_below(entry->path, repo->folder) && entry->base.kept && !entry->base.inode &&
                entry->base.node.type != BOX_FOLDER)
                strv_add(&paths, entry->path);
    }
    AUTO_FREE char *names = box_changed_names(&paths);
    AUTO_FREE char *hint = review_commits_way_to_follow(commits);
    if (paths.len && hint)
        remark("the box is behind your commits, so its jail lacks your version of %s, and later "
               "saves too\nhint: %s",
               names, hint);
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_CLI_REVIEW state = CLI_REVIEW_INIT;
    if (cli_flag(args, "lines") && !cli_flag(args, "json")) {
        error_usage(err, "--lines goes with --json");
        return error_hint(err, "'cordon diff --stat' counts lines for people");
    }
    const char *limit = cli_value(args, "max-ignored");
    if (limit && !cli_flag(args, "json"))
        return error_usage(err, "--max-ignored goes with --json");
    int64_t max_ignored = INT32_MAX;
    if (limit && units_parse_int(limit, 0, INT32_MAX, &max_ignored, err) < 0)
        return error_wrap(err, "--max-ignored");
    if (cli_review_read(args, &state, err) < 0)
        return -1;
    bool has_git_work = review_commits_any(state.commits);
    bool is_present = !cli_flag(args, "from") && !cli_flag(args, "to");
    AUTO_STRV outside = {0};
    if (state.box && is_present && !args->operands.len &&
        review_list_outside(state.box, &outside, err) < 0)
        return -1;
    AUTO_JSON *verdict = NULL;
    AUTO_FREE char *digest = NULL;
    if ((is_present && !args->operands.len &&
         review_verdict_read(&state.review, &verdict, err) < 0) ||
        (cli_flag(args, "lines") && !(digest = review_digest_changes(&state.review, err))))
        return -1;
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cli_review_report(args, &state);
        json_add(report, "verdict", verdict ? TAKE(verdict) : cJSON_CreateNull());
        if (digest)
            json_add_string(report, "digest", digest);
        if (review_summary_json(&state.review, cli_flag(args, "lines"), (size_t)max_ignored, report,
                                err) < 0)
            return -1;
        review_commits_json(state.commits, report);
        cJSON *list = json_add(report, "outside", cJSON_CreateArray());
        for (size_t i = 0; i < outside.len; i++)
            json_add_path(list, NULL, outside.items[i]);
        bool has_own_repository =
            !state.workspace.git_dir && box_view_find(&state.review.view, ".git/logs/HEAD");
        AUTO_FREE char *unapplied =
            review_summary_unapplied(&state.review, &outside, has_git_work || has_own_repository);
        json_add_string(report, "unapplied", unapplied);
        cli_print_json(report);
        return 0;
    }
    review_summary_write(&state.review, cli_flag(args, "all"), text_wants_colour(STDOUT_FILENO),
                         stdout);
    struct review_tally tally = review_tally(&state.review);
    bool any = tally.selected || tally.held || tally.ignored || state.review.skipped.len;
    if (any && has_git_work)
        putchar('\n');
    review_commits_write(state.commits, stdout);
    if ((any || has_git_work) && outside.len)
        putchar('\n');
    review_summary_write_outside(&outside, cli_flag(args, "all"), stdout);
    fflush(stdout);
    if (tally.stuck)
        remark(
            "apply will stop at %zu conflict%s unless given --keep-host, --take-box or --markers",
            tally.stuck, text_plural(tally.stuck));
    else if (!any && !has_git_work && !outside.len)
        remark("no changes");
    if (state.box && is_present && box_is_busy(state.box))
        mention_older_files(state.box, state.commits);
    review_verdict_remark(verdict);
    mention_other_boxes(&state.workspace, cli_box_name(args));
    return 0;
}

const struct cli_command cli_status = {
    .name = "status",
    .operands = "[PATH...]",
    .summary = "List the paths that the box has changed.",
    .options =
        (const struct cli_option[]){
            CLI_SNAPSHOT_OPTIONS,
            CLI_SELECTION_OPTIONS,
            {"all", 'a', NULL, "list every new file, without folding"},
            {"lines", 0, NULL, "with --json, count the lines added and removed"},
            {"max-ignored", 0, "N", "with --json, list at most N ignored paths"},
            {0},
        },
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};
