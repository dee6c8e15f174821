#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/options/print.h"
#include "review/commits/commits.h"
#include "review/options.h"
#include "review/show/summary.h"

#include <unistd.h>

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
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cli_review_report(args, &state);
        if (review_summary_json(&state.review, cli_flag(args, "lines"), (size_t)max_ignored, report,
                                err) < 0)
            return -1;
        review_commits_json(state.commits, report);
        cli_print_json(report);
        return 0;
    }
    review_summary_write(&state.review, cli_flag(args, "all"), text_wants_colour(STDOUT_FILENO),
                         stdout);
    struct review_tally tally = review_tally(&state.review);
    bool any = tally.selected || tally.held || tally.ignored || state.review.skipped.len;
    if (any && review_commits_any(state.commits))
        putchar('\n');
    review_commits_write(state.commits, stdout);
    fflush(stdout);
    if (tally.stuck)
        remark(
            "apply will stop at %zu conflict%s unless given --keep-host, --take-box or --markers",
            tally.stuck, text_plural(tally.stuck));
    else if (!any && !review_commits_any(state.commits))
        remark("no changes");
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
