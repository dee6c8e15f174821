#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/options/print.h"
#include "review/options.h"

/* Below a file or a link of the box's, the host's files have no place to show. */
static int check_place(const struct review_change *change, struct error *err)
{
    for (const struct review_change *above = change->parent; above; above = above->parent) {
        if (above->named || !review_version_is_blob(&above->after))
            continue;
        error_set(err, "cannot restore %s: the box has a file in place of %s", change->path,
                  above->path);
        return error_hint(err, "restore that too");
    }
    return 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_CLI_REVIEW state = CLI_REVIEW_INIT;
    struct review *review = &state.review;
    if (cli_review_parse(args, &state, err) < 0 ||
        cli_review_open_box(args, BOX_OWN, &state, err) < 0 ||
        (state.box && (review_list(state.box, NULL, REVIEW_HOST, BOX_PRESENT, review, err) < 0 ||
                       review_select(review, &state.request, err) < 0)) ||
        cli_review_check_paths(args, &state, err) < 0)
        return -1;
    AUTO_JSON *report = cli_review_report(args, &state);
    cJSON *restored = json_add(report, "restored", cJSON_CreateArray());
    AUTO_STRV paths = {0};
    size_t count = 0;
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        if (!change->named)
            continue;
        if (check_place(change, err) < 0)
            return -1;
        strv_add(&paths, change->path);
        if (!change->implied) {
            json_add_path(restored, NULL, change->path);
            count++;
        }
    }
    const struct strv *const others[] = {&review->unchanged, &review->skipped};
    for (size_t i = 0; count && i < ARRAY_LEN(others); i++)
        for (size_t j = 0; j < others[i]->len; j++)
            if (review_is_named(review, others[i]->items[j]))
                strv_add(&paths, others[i]->items[j]);
    AUTO_FREE char *label = strv_join(&args->operands, " ");
    const struct box_step step = {"restore", label};
    int left = box_head(state.box);
    if (count && box_rewrite_paths(state.box, BOX_WORKSPACE, NULL, &paths, &step, err) < 0)
        return -1;
    if (cli_flag(args, "json"))
        cli_print_json(report);
    else if (count)
        remark("dropped %zu change%s; 'cordon rollback %d' goes back", count, text_plural(count),
               left);
    else
        remark("no change to drop");
    return 0;
}

const struct cli_command cli_restore = {
    .name = "restore",
    .operands = "PATH...",
    .summary = "Drop the box's changes to these paths, so that the host's show again.",
    .options = (const struct cli_option[]){CLI_TIER_OPTION, CLI_EXCLUDE_OPTION, {0}},
    .min_operands = 1,
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};
