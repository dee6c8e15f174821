#include "cli/running.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/changed.h"
#include "host/box/history.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

static int find_last_step(struct box *box, int *target, struct error *err)
{
    AUTO_BOX_HISTORY history = {0};
    const struct box_snapshot *undone = NULL;
    if (box_history_read(box, &history, err) < 0)
        return -1;
    *target = box_history_undo(&history, &undone);
    if (*target < 0) {
        if (undone)
            error_set(err, "'cordon gc' has forgotten the state before the last step");
        else
            error_set(err, "box '%s' has nothing to undo", box_name(box));
        return error_hint(err, "'cordon log' lists the snapshots to go to by number");
    }
    if (streq(undone->step.kind, "apply")) {
        error_set(err, "the last step wrote to the host, and a rollback changes only the box");
        return error_hint(err, "take it back with 'cordon apply --undo', or name a snapshot");
    }
    AUTO_FREE char *label = text_printable_name(undone->step.label);
    AUTO_STRV paths = {0};
    remark("undoing: %s", label);
    /* A step is named after the command that started its jail, whoever else wrote in it. A box
     * that cannot be read must still roll back. */
    if (box_changed_files(box, *target, history.head, &paths, NULL) < 0)
        return 0;
    AUTO_FREE char *names = box_changed_names(&paths);
    remark("the commands in its jail changed %zu file%s%s%s", paths.len, text_plural(paths.len),
           paths.len ? ": " : " of the workspace", names);
    return 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_BOX *box = NULL;
    int target = BOX_BASE;
    /* A slip in the name must not cost the user their processes. */
    if (cli_open_box(args, 0, &box, err) < 0 ||
        (args->operands.len && box_find_snapshot(box, args->operands.items[0], &target, err) < 0) ||
        cli_clear_box(args, err) < 0 || box_own(box, err) < 0 ||
        (!args->operands.len && find_last_step(box, &target, err) < 0))
        return -1;
    int left = box_head(box);
    if (box_rollback(box, target, err) < 0 || box_flush(box, err) < 0)
        return -1;
    AUTO_FREE char *place = target == BOX_BASE ? xstrdup("base") : xasprintf("snapshot %d", target);
    if (left == target)
        remark("already at %s", place);
    else
        remark("now at %s; 'cordon rollback %d' goes back", place, left);
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_int(report, "from", left);
        json_add_int(report, "to", target);
        cli_print_json(report);
    }
    return 0;
}

const struct cli_command cli_rollback = {
    .name = "rollback",
    .operands = "[SNAPSHOT]",
    .summary = "Return the box to a snapshot, or undo the last command or agent task.",
    .options =
        (const struct cli_option[]){
            {"stop", 0, NULL, "first end the processes that run in the box"},
            {0},
        },
    .max_operands = 1,
    .json = true,
    .run = run,
};
