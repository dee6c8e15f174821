#include "host/options/open_box.h"
#include "host/options/print.h"

#include <stdio.h>

static int run(const struct cli_args *args, struct error *err)
{
    const char *name = args->operands.len ? args->operands.items[0] : NULL;
    AUTO_BOX *box = NULL;
    int id = 0;
    if (cli_open_box(args, cli_box_is_default(args) ? BOX_CREATE : 0, &box, err) < 0 ||
        box_snapshot(box, name, &id, err) < 0 || box_flush(box, err) < 0)
        return -1;
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_int(report, "snapshot", id);
        json_add_string(report, "name", name);
        cli_print_json(report);
    } else {
        printf("%d\n", id);
    }
    return 0;
}

const struct cli_command cli_snapshot = {
    .name = "snapshot",
    .operands = "[NAME]",
    .summary = "Print the number of the present state, and give it a name to roll back to.",
    .max_operands = 1,
    .json = true,
    .run = run,
};
