#include "common/base/remark.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

static const struct cli_option options[] = {
    {"from", 0, "SNAPSHOT", "start from this snapshot instead of the present state"},
    {0},
};

static int run(const struct cli_args *args, struct error *err)
{
    const char *name = args->operands.items[0], *from = cli_value(args, "from");
    AUTO_BOX *box = NULL;
    AUTO_BOX *fork = NULL;
    int snapshot = BOX_PRESENT;
    if (cli_open_box(args, 0, &box, err) < 0 ||
        (from && box_find_snapshot(box, from, &snapshot, err) < 0) ||
        box_fork(box, snapshot, name, &fork, err) < 0 || box_flush(fork, err) < 0)
        return -1;
    remark("made box '%s'; use it with -b %s", name, name);
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_string(report, "box", name);
        json_add_string(report, "from", box_name(box));
        json_add_int(report, "snapshot", from ? snapshot : box_head(box));
        cli_print_json(report);
    }
    return 0;
}

const struct cli_command cli_fork = {
    .name = "fork",
    .operands = "NEW",
    .summary = "Make a new box that starts from this one's present state. Nothing is copied.",
    .options = options,
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run,
};
