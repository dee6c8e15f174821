#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/history.h"
#include "host/box/sweep.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

#include <errno.h>
#include <stdio.h>

static const struct cli_option options[] = {
    {"all", 'a', NULL, "list the boxes of every workspace"},
    {0},
};

static void describe_box(const char *root, const char *name, const struct box_usage *usage,
                         cJSON *list)
{
    const struct workspace workspace = {.root = (char *)root, .cwd = (char *)root};
    AUTO_BOX *box = NULL;
    AUTO_BOX_HISTORY history = {0};
    AUTO_ERROR cause = {0};
    bool is_open = box_open(&workspace, name, 0, &box, &cause) == 0 &&
                   box_history_read(box, &history, &cause) == 0;
    if (!is_open)
        remark("%s", cause.message);
    cJSON *item = json_add(list, NULL, cJSON_CreateObject());
    json_add_string(item, "name", name);
    json_add_path(item, "workspace", root);
    json_add_int(item, "bytes", (int64_t)usage->total);
    json_add_int(item, "own_bytes", (int64_t)usage->own);
    json_add_string(item, "state",
                    !is_open           ? "damaged"
                    : box_is_busy(box) ? "busy"
                    : box_is_torn(box) ? "torn"
                                       : "idle");
    if (!is_open)
        return;
    json_add_int(item, "head", history.head);
    json_add_int(item, "snapshots", (int64_t)history.count - 1);
    json_add_int(item, "created", history.snapshots[0].time);
    json_add_int(item, "changed", history.snapshots[history.count - 1].time);
}

static int describe_workspace(const char *root, cJSON *list, struct error *err)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    AUTO_STRV names = {0};
    if (cli_settle_apply(root, err) < 0)
        return -1;
    if (box_store_open(root, false, &store, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (box_list(&store, &names, err) < 0)
        return -1;
    AUTO_FREE struct box_usage *usages = xcalloc(names.len, sizeof(*usages));
    if (box_measure(&store, &names, usages, err) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++)
        describe_box(root, names.items[i], &usages[i], list);
    return 0;
}

static void print_table(const cJSON *list, bool with_workspace)
{
    int width = (int)strlen("BOX");
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, list) {
        int len = (int)strlen(json_get_string(item, "name"));
        width = len > width ? len : width;
    }
    printf("%-*s  %-7s  %9s  %7s  %7s  CHANGED%s\n", width, "BOX", "STATE", "SNAPSHOTS", "SIZE",
           "OWN", with_workspace ? "   WORKSPACE" : "");
    cJSON_ArrayForEach(item, list) {
        AUTO_FREE char *size = units_format_size((uint64_t)json_get_int(item, "bytes", 0));
        AUTO_FREE char *own = units_format_size((uint64_t)json_get_int(item, "own_bytes", 0));
        int64_t changed = json_get_int(item, "changed", 0);
        AUTO_FREE char *age = changed ? cli_format_age(changed) : xstrdup("-");
        AUTO_FREE char *root = text_printable_name(json_get_string(item, "workspace"));
        printf("%-*s  %-7s  %9d  %7s  %7s  %-*s%s\n", width, json_get_string(item, "name"),
               json_get_string(item, "state"), (int)json_get_int(item, "snapshots", 0), size, own,
               with_workspace ? 10 : 0, age, with_workspace ? root : "");
    }
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_STRV roots = {0};
    if (cli_find_roots(args, &roots, err) < 0)
        return -1;
    AUTO_JSON *report = cJSON_CreateObject();
    cJSON *list = json_add(report, "boxes", cJSON_CreateArray());
    for (size_t i = 0; i < roots.len; i++)
        if (describe_workspace(roots.items[i], list, err) < 0)
            return -1;
    if (cli_flag(args, "json"))
        cli_print_json(report);
    else if (list->child)
        print_table(list, cli_flag(args, "all"));
    else
        remark("no boxes%s", cli_flag(args, "all") ? "" : " here; --all lists every workspace's");
    return 0;
}

const struct cli_command cli_list = {
    .name = "list",
    .summary = "List the workspace's boxes. OWN is the space that discarding a box would free.",
    .options = options,
    .json = true,
    .run = run,
};
