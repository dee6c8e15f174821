#include "common/base/fs.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/history.h"
#include "host/box/sweep.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

enum { TASK_WIDTH = 60, NOTABLE_BYTES = 1 << 20 };

static const struct cli_option options[] = {
    {"all", 'a', NULL, "list the boxes of every workspace"},
    {0},
};

static cJSON *read_agent_file(const struct box *box, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/agent/%s/%s", box_folder(box), folder, name);
    cJSON *content = NULL;
    json_read_file(AT_FDCWD, path, FS_REGULAR_MAX, &content, NULL);
    return content;
}

static void describe_task(const struct box *box, cJSON *item)
{
    AUTO_JSON *task = read_agent_file(box, ".", "task.json");
    const char *id = json_get_string(task, "id");
    AUTO_JSON *state = id ? read_agent_file(box, id, "state.json") : NULL;
    AUTO_JSON *verdict = read_agent_file(box, ".", "verdict.json");
    const cJSON *cost = json_get(state, "usage.cost_usd");
    json_add_string(item, "task",
                    cJSON_GetStringValue(cJSON_GetArrayItem(json_get(state, "instructions"), 0)));
    json_add_string(item, "outcome", json_get_string(verdict ? verdict : state, "outcome"));
    json_add(item, "cost_usd",
             cJSON_GetNumberValue(cost) >= 0 ? cJSON_Duplicate(cost, false) : cJSON_CreateNull());
}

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
    describe_task(box, item);
    AUTO_JSON *status =
        history.head == BOX_BASE && !box_is_busy(box) ? cJSON_CreateObject() : cli_box_status(box);
    json_add_string(item, "unapplied",
                    status ? json_get_string(status, "unapplied")
                           : "work that could not be listed");
}

static int describe_workspace(const char *root, cJSON *list, uint64_t *undo_bytes,
                              struct error *err)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    AUTO_STRV names = {0};
    cli_settle_apply(root, NULL);
    if (box_store_open(root, false, &store, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (box_list(&store, &names, err) < 0)
        return -1;
    *undo_bytes += fs_measure_tree(store.fd, CLI_APPLY_RECORDS, 0);
    AUTO_FREE struct box_usage *usages = xcalloc(names.len, sizeof(*usages));
    if (box_measure(&store, &names, usages, err) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++)
        describe_box(root, names.items[i], &usages[i], list);
    return 0;
}

static void print_details(const cJSON *item)
{
    const char *task = json_get_string(item, "task"), *outcome = json_get_string(item, "outcome");
    const char *unapplied = json_get_string(item, "unapplied");
    AUTO_BUF line = {0};
    if (task) {
        size_t len = text_utf8_cut(task, strcspn(task, "\n"), TASK_WIDTH);
        buf_printf(&line, "  task: %.*s%s", (int)len, task, task[len] ? "..." : "");
    }
    if (outcome && *outcome)
        buf_printf(&line, "  %s", outcome);
    if (cJSON_IsNumber(json_get(item, "cost_usd")))
        buf_printf(&line, "  $%.2f", json_get(item, "cost_usd")->valuedouble);
    AUTO_FREE char *shown = text_printable_name(buf_str(&line));
    if (line.len)
        puts(shown);
    if (unapplied)
        printf("  not applied: %s\n", unapplied);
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
        print_details(item);
    }
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_STRV roots = {0};
    if (cli_find_roots(args, &roots, err) < 0)
        return -1;
    AUTO_JSON *report = cJSON_CreateObject();
    cJSON *list = json_add(report, "boxes", cJSON_CreateArray());
    uint64_t undo_bytes = 0;
    for (size_t i = 0; i < roots.len; i++)
        if (describe_workspace(roots.items[i], list, &undo_bytes, err) < 0)
            return -1;
    json_add_int(report, "undo_bytes", (int64_t)undo_bytes);
    if (cli_flag(args, "json")) {
        cli_print_json(report);
        return 0;
    }
    if (list->child)
        print_table(list, cli_flag(args, "all"));
    else
        remark("no boxes%s", cli_flag(args, "all") ? "" : " here; --all lists every workspace's");
    AUTO_FREE char *size = units_format_size(undo_bytes);
    if (undo_bytes >= NOTABLE_BYTES)
        printf("%s is kept for 'cordon apply --undo'; 'cordon gc' frees that of discarded boxes\n",
               size);
    return 0;
}

const struct cli_command cli_list = {
    .name = "list",
    .summary = "List the workspace's boxes. OWN is the space that discarding a box would free.",
    .options = options,
    .json = true,
    .run = run,
};
