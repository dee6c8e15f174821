#include "cli/log_network.h"
#include "common/base/install.h"
#include "common/base/text.h"
#include "host/box/history.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static const struct cli_option options[] = {
    {"network", 0, NULL, "list what the network rules allowed and refused instead"},
    {"task", 0, NULL, "replay the agent's latest task, or the one with this ID, instead"},
    {0},
};

/* Branches deeper than this are drawn at this depth. */
enum { DEEPEST_INDENT = 12 };

static void print_json(const struct box_history *history)
{
    AUTO_JSON *report = cJSON_CreateObject();
    json_add_int(report, "head", history->head);
    cJSON *list = json_add(report, "snapshots", cJSON_CreateArray());
    for (size_t i = 1; i < history->count; i++) {
        const struct box_snapshot *snapshot = &history->snapshots[i];
        cJSON *item = json_add(list, NULL, cJSON_CreateObject());
        json_add_int(item, "id", snapshot->id);
        json_add_int(item, "parent", snapshot->parent);
        cJSON *names = json_add(item, "names", cJSON_CreateArray());
        for (size_t j = 0; j < snapshot->names.len; j++)
            json_add_string(names, NULL, snapshot->names.items[j]);
        json_add_int(item, "time", snapshot->time);
        json_add_string(item, "kind", snapshot->step.kind);
        json_add_string(item, "label", snapshot->step.label);
        json_add_bool(item, "live", snapshot->is_live);
        if (!snapshot->paths)
            continue;
        json_add_int(item, "added", snapshot->added);
        json_add_int(item, "modified", snapshot->modified);
        json_add_int(item, "deleted", snapshot->deleted);
        json_add(item, "paths", cJSON_Duplicate(snapshot->paths, true));
    }
    cli_print_json(report);
}

static void add_changes(struct buf *line, const struct box_snapshot *snapshot)
{
    const int64_t counts[] = {snapshot->added, snapshot->modified, snapshot->deleted};
    int64_t unlisted = 0;
    buf_add_str(line, "  [");
    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        if (counts[i])
            buf_printf(line, "%s%c%" PRId64, unlisted ? " " : "", "+~-"[i], counts[i]);
        unlisted += counts[i];
    }
    if (!unlisted)
        buf_add_str(line, "no project file");
    const cJSON *path = NULL;
    cJSON_ArrayForEach(path, snapshot->paths) {
        if (cJSON_IsString(path))
            buf_printf(line, "%s %s", path == snapshot->paths->child ? ":" : ",",
                       path->valuestring);
        unlisted--;
    }
    buf_add_str(line, unlisted > 0 ? ", ...]" : "]");
}

static void print_line(const struct box_history *history, const struct box_snapshot *snapshot,
                       int depth, bool starts_branch)
{
    AUTO_BUF line = {0};
    buf_add_str(&line, snapshot->id == history->head ? "* " : "  ");
    for (int i = 1; i <= depth && i <= DEEPEST_INDENT; i++)
        buf_add_str(&line, i == depth && starts_branch ? "+- " : "|  ");
    if (snapshot->id == BOX_BASE)
        buf_add_str(&line, "base");
    else
        buf_printf(&line, "%d", snapshot->id);
    AUTO_FREE char *names = strv_join(&snapshot->names, ", ");
    if (*names)
        buf_printf(&line, " (%s)", names);
    if (snapshot->id != BOX_BASE) {
        AUTO_FREE char *age = cli_format_age(snapshot->time);
        buf_printf(&line, "  %s  %s%s: %s", age, snapshot->is_live ? "live " : "",
                   snapshot->step.kind, snapshot->step.label);
    }
    if (snapshot->paths)
        add_changes(&line, snapshot);
    AUTO_FREE char *shown = text_printable_name(buf_str(&line));
    puts(shown);
}

struct node {
    size_t newest_child; /* 0 for none: the base is nobody's child */
    size_t older_sibling;
    int depth;
    bool starts_branch;
};

/* Oldest first. A snapshot's newest child carries its line on, and the others branch off before it.
 */
static void print_tree(const struct box_history *history)
{
    AUTO_FREE struct node *nodes = xcalloc(history->count, sizeof(*nodes));
    AUTO_FREE size_t *pending = xcalloc(history->count, sizeof(*pending));
    for (size_t i = 1; i < history->count; i++) {
        const struct box_snapshot *parent = box_history_find(history, history->snapshots[i].parent);
        nodes[i].older_sibling = nodes[parent - history->snapshots].newest_child;
        nodes[parent - history->snapshots].newest_child = i;
    }
    for (size_t count = 1; count;) {
        size_t at = pending[--count];
        print_line(history, &history->snapshots[at], nodes[at].depth, nodes[at].starts_branch);
        for (size_t child = nodes[at].newest_child; child; child = nodes[child].older_sibling) {
            nodes[child].starts_branch = child != nodes[at].newest_child;
            nodes[child].depth = nodes[at].depth + nodes[child].starts_branch;
            pending[count++] = child;
        }
    }
}

/* The program that wrote the events knows how to show them. */
static int replay_task(const struct cli_args *args, struct error *err)
{
    if (cli_flag(args, "network"))
        return error_usage(err, "give --task or --network, not both");
    AUTO_STRV argv = {0};
    strv_add_owned(&argv, install_program("cordon-agent"));
    strv_add(&argv, "log");
    FOR_EACH(given, args->given, args->given_count)
        strv_printf(&argv, "--%s%s%s", given->option->name, given->option->value ? "=" : "",
                    given->value);
    strv_add(&argv, "--");
    strv_extend(&argv, &args->operands);
    execv(argv.items[0], argv.items);
    return error_sys(err, "cannot run %s", argv.items[0]);
}

static int run(const struct cli_args *args, struct error *err)
{
    if (cli_flag(args, "task"))
        return replay_task(args, err);
    if (args->operands.len)
        return error_usage(err, "unexpected argument '%s'", args->operands.items[0]);
    AUTO_BOX *box = NULL;
    AUTO_BOX_HISTORY history = {0};
    if (cli_open_box(args, 0, &box, err) < 0)
        return -1;
    if (cli_flag(args, "network"))
        return cli_print_network_log(box, cli_flag(args, "json"), err);
    if (box_history_read(box, &history, err) < 0)
        return -1;
    (cli_flag(args, "json") ? print_json : print_tree)(&history);
    return 0;
}

const struct cli_command cli_log = {
    .name = "log",
    .operands = "[ID]",
    .summary = "Show the tree of snapshots, with what each step changed. A star marks the present.",
    .options = options,
    .max_operands = 1,
    .json = true,
    .run = run,
};
