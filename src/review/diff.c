#include "common/base/text.h"
#include "common/base/units.h"
#include "host/options/print.h"
#include "review/changes/pairs.h"
#include "review/options.h"
#include "review/show/difftool.h"
#include "review/show/pager.h"
#include "review/show/patch.h"
#include "review/show/summary.h"

#include <unistd.h>

enum { MAX_CONTEXT = 1000000 };

static int parse_style(const struct cli_args *args, struct review_patch_style *style,
                       struct error *err)
{
    bool json = cli_flag(args, "json");
    *style = REVIEW_PATCH_FOR_GIT;
    style->notes = true;
    style->renames = !cli_flag(args, "no-renames");

    const char *when = cli_value(args, "color");
    bool always = when && (!*when || streq(when, "always"));
    if (when && !always && !streq(when, "never") && !streq(when, "auto"))
        return error_usage(err, "--color takes always, never or auto, not '%s'", when);
    style->colour =
        !json && (always || ((!when || streq(when, "auto")) && text_wants_colour(STDOUT_FILENO)));
    /* Coloured output is bound for a terminal, wherever it goes first. */
    style->terminal = style->colour || (!json && isatty(STDOUT_FILENO));
    style->binary = !style->terminal && !cli_flag(args, "no-binary");

    const char *context = cli_value(args, "unified");
    int64_t lines = style->context;
    if (context && units_parse_int(context, 0, MAX_CONTEXT, &lines, err) < 0)
        return error_wrap(err, "--unified");
    style->context = (unsigned)lines;
    return 0;
}

static int print_json(const struct cli_args *args, const struct cli_review *state,
                      const struct review_patch_style *style, struct error *err)
{
    AUTO_JSON *report = cli_review_report(args, state);
    if (review_summary_stat_json(&state->review, style->renames, report, err) < 0)
        return -1;
    if (!cli_flag(args, "stat")) {
        AUTO_BUF patch = {0};
        if (review_commits_add_patch(state->commits, &patch, err) < 0 ||
            review_patch_add(&state->review, style, &patch, err) < 0)
            return -1;
        json_add_path(report, "patch", buf_str(&patch));
    }
    cli_print_json(report);
    return 0;
}

static int print_patch(const struct cli_args *args, const struct cli_review *state,
                       const struct review_patch_style *style, struct error *err)
{
    AUTO_BUF commits = {0};
    if (!cli_flag(args, "stat") && review_commits_add_patch(state->commits, &commits, err) < 0)
        return -1;
    bool paged =
        !cli_flag(args, "no-pager") && (review_tally(&state->review).selected || commits.len);
    AUTO_REVIEW_PAGER pager = review_pager_start(paged);
    fputs(buf_str(&commits), pager.out);
    if ((cli_flag(args, "stat") ? review_patch_write_stat
                                : review_patch_write)(&state->review, style, pager.out, err) < 0)
        return -1;
    review_pager_finish(&pager);
    fflush(stdout);
    review_summary_remark(&state->review);
    return 0;
}

static int print_names(const struct review *review, const struct review_patch_style *style,
                       struct error *err)
{
    AUTO_REVIEW_PAIRS pairs = {0};
    if (review_pairs_make(review, style->renames, &pairs, err) < 0)
        return -1;
    for (size_t i = 0; i < pairs.count; i++) {
        AUTO_FREE char *name = text_printable_name(pairs.items[i].change->path);
        puts(name);
    }
    return 0;
}

/* Returns whether there are changes. */
static int show(const struct cli_args *args, struct error *err)
{
    bool json = cli_flag(args, "json"), names = cli_flag(args, "name-only"),
         tool = cli_flag(args, "tool");
    if (names + tool + (json || cli_flag(args, "stat")) > 1)
        return error_usage(err, "--name-only and --tool go with no other form of output");
    struct review_patch_style style;
    AUTO_CLI_REVIEW state = CLI_REVIEW_INIT;
    if (parse_style(args, &style, err) < 0 || cli_review_read(args, &state, err) < 0)
        return -1;
    bool differs = review_tally(&state.review).selected;
    int result = json              ? print_json(args, &state, &style, err)
                 : names           ? print_names(&state.review, &style, err)
                 : tool && differs ? review_difftool_run(&state.review, err)
                                   : print_patch(args, &state, &style, err);
    return result < 0 ? -1 : differs;
}

static int run(const struct cli_args *args, struct error *err)
{
    int differs = show(args, err);
    if (!cli_flag(args, "exit-code"))
        return differs < 0 ? -1 : 0;
    /* A failure must not pass for a difference, so it gets status 2 as in diff(1). */
    err->usage = differs < 0;
    return differs;
}

const struct cli_command cli_diff = {
    .name = "diff",
    .operands = "[PATH...]",
    .summary = "Show what apply would write, as a patch that git accepts.",
    .options =
        (const struct cli_option[]){
            {"stat", 0, NULL, "count the changed lines of each file instead"},
            {"name-only", 0, NULL, "print only the name of each file"},
            {"tool", 0, NULL, "show each file with 'git difftool'"},
            {"exit-code", 0, NULL, "exit with 1 if there are changes, and with 2 on failure"},
            {"against", 0, "BOX", "start from another box instead of the host"},
            CLI_SNAPSHOT_OPTIONS,
            CLI_SELECTION_OPTIONS,
            CLI_CONFLICT_OPTIONS,
            {"unified", 'U', "N", "show N lines around each change instead of 3"},
            {"no-renames", 0, NULL, "show a rename as a deletion and an addition"},
            {"no-binary", 0, NULL, "only say that binary files differ"},
            {"color", 0, "[WHEN]", "colour the output: always, never or auto"},
            {"no-pager", 0, NULL, "write straight to the terminal"},
            {0},
        },
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};
