#include "agent/serve/mcp_tools.h"

#include "agent/tools/arguments.h"
#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/interrupt.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <errno.h>

enum { MAX_DIFF = 4 * TOOLBOX_DEFAULT_ANSWER, DIFF_TIMEOUT_MS = 120 * 1000 };

static int take_snapshot(struct mcp_tools *tools, const cJSON *arguments, struct buf *answer,
                         struct error *err)
{
    const char *name = json_get_string(arguments, "name");
    AUTO_ERROR why = {0};
    int id = 0;
    if (toolbox_snapshot(tools->toolbox, "snapshot", err) < 0)
        return -1;
    if (box_snapshot(tools->box, name && *name ? name : NULL, &id, &why) < 0) {
        buf_printf(answer, "%s; %s", why.message, why.hint ? why.hint : "choose another name");
        return 1;
    }
    buf_printf(answer, "This is snapshot %d. The rollback tool returns to it by number or name.",
               id);
    return 0;
}

/* From a snapshot and never from the host, whose side may be a file that the jail is not to see. */
static int show_diff(struct mcp_tools *tools, const cJSON *arguments, struct buf *answer,
                     struct error *err)
{
    const char *from = json_get_string(arguments, "from"),
               *path = json_get_string(arguments, "path");
    AUTO_STRV argv = {0};
    strv_add_owned(&argv, install_program("cordon"));
    strv_add_all(&argv, (const char *[]){"diff", "-q", "--held", "-C",
                                         box_workspace(tools->box)->cwd, "-b", box_name(tools->box),
                                         "--from", from && *from ? from : "base", NULL});
    if (json_get_bool(arguments, "stat", false))
        strv_add(&argv, "--stat");
    if (path && *path)
        strv_add_all(&argv, (const char *[]){"--", path, NULL});
    AUTO_BUF patch = {0};
    AUTO_BUF said = {0};
    AUTO_ERROR why = {0};
    const struct process_call call = {.argv = (const char *const *)argv.items,
                                      .output = &patch,
                                      .errors = &said,
                                      .max_output = MAX_DIFF,
                                      .timeout_ms = DIFF_TIMEOUT_MS};
    int status = process_run(&call, &why);
    if (status < 0 && why.code != EFBIG)
        return error_move(err, &why);
    if (status > 0) {
        buf_add(answer, said.data, said.len);
        return 1;
    }
    buf_add(answer, buf_str(&patch), text_utf8_cut(buf_str(&patch), patch.len, MAX_DIFF));
    if (status < 0)
        buf_add_str(answer, "\n[cut here; ask for one path, or for stat]");
    else if (!patch.len)
        buf_add_str(answer, "No changes.");
    return 0;
}

/* The model chooses neither the checks nor what is waived. */
static int verify(struct mcp_tools *tools, const cJSON *arguments, struct buf *answer,
                  struct error *err)
{
    (void)arguments;
    if (toolbox_stop_services(tools->toolbox, err) < 0 ||
        toolbox_snapshot(tools->toolbox, "background work", err) < 0)
        return -1;
    if (tools->verdict_snapshot != box_head(tools->box))
        buf_free(&tools->verdict);
    tools->verdict_snapshot = box_head(tools->box);
    AUTO_STRV argv = {0};
    strv_add_owned(&argv, install_program("cordon"));
    strv_add_all(&argv, (const char *[]){"verify", "-C", box_workspace(tools->box)->cwd, "-b",
                                         box_name(tools->box), NULL});
    strv_extend(&argv, tools->verify_options);
    const struct process_call call = {.argv = (const char *const *)argv.items,
                                      .output = &tools->verdict,
                                      .errors = &tools->verdict};
    int status = tools->verdict.len ? 0 : process_run(&call, err);
    const char *text = buf_str(&tools->verdict);
    size_t skipped = tools->verdict.len > MAX_DIFF ? tools->verdict.len - MAX_DIFF : 0;
    buf_add_str(answer, text + text_utf8_cut(text, tools->verdict.len, skipped));
    if (!interrupt_seen(tools->cancel_fd))
        buf_free(&tools->verdict);
    return status < 0 ? -1 : status == EXIT_CORDON_FAILED || status == EXIT_USAGE;
}

static const struct extra {
    const char *name;
    int (*run)(struct mcp_tools *tools, const cJSON *arguments, struct buf *answer,
               struct error *err);
} extras[] = {{"snapshot", take_snapshot}, {"diff", show_diff}, {"verify", verify}};

static void let_go(struct mcp_tools *tools)
{
    if (tools->toolbox && toolbox_runner(tools->toolbox)->sandbox)
        tools->lost_jail = true;
    toolbox_free(&tools->toolbox);
    box_close(&tools->box);
}

static int take_box(struct mcp_tools *tools, struct error *err)
{
    if (tools->toolbox)
        return 0;
    free(tools->group);
    tools->group = fs_random_name(8);
    const struct toolbox_options options = {.policy = tools->policy,
                                            .group = tools->group,
                                            .cancel_fd = tools->cancel_fd,
                                            .embedder = tools->embedder,
                                            .wait_ms = tools->wait_ms,
                                            .diagnoses = tools->diagnoses,
                                            .services = tools->services};
    if (tools->open_box(tools->context, &tools->box, err) < 0 ||
        toolbox_new(tools->box, &options, &tools->toolbox, err) < 0)
        return -1;
    toolbox_set_sees(tools->toolbox, true);
    return 0;
}

static void list_tool(struct mcp_tools *tools, const struct tool *tool)
{
    cJSON *item = json_add(tools->list, NULL, cJSON_CreateObject());
    json_add_string(item, "name", tool->name);
    json_add_string(item, "description", tool->description);
    json_add(item, "inputSchema", cJSON_Duplicate(tool->schema, true));
    cJSON *hints = json_add(item, "annotations", cJSON_CreateObject());
    json_add_bool(hints, "readOnlyHint",
                  data_matches(json_get(tools->definitions, "read_only"), tool->name));
    /* Whatever a tool does stays in the box, and can be rolled back. */
    json_add_bool(hints, "destructiveHint", false);
}

static struct tool define_extra(const struct mcp_tools *tools, const char *name)
{
    const cJSON *definition = json_get(json_get(tools->definitions, "tools"), name);
    return (struct tool){name, json_get_string(definition, "description"),
                         json_get(definition, "parameters")};
}

int mcp_tools_start(struct mcp_tools *tools, struct error *err)
{
    if (take_box(tools, err) < 0)
        return -1;
    tools->instructions = json_get_string(tools->definitions, "instructions");
    tools->list = cJSON_CreateArray();
    size_t count = 0;
    const struct tool *shared = toolbox_tools(tools->toolbox, &count);
    for (size_t i = 0; i < count; i++)
        list_tool(tools, &shared[i]);
    for (size_t i = 0; i < ARRAY_LEN(extras); i++) {
        struct tool tool = define_extra(tools, extras[i].name);
        if (!tool.schema)
            return error_set(err, MCP_DEFINITIONS " does not define %s", tool.name);
        list_tool(tools, &tool);
    }
    /* A machine that cannot make a jail should say so now, where the person is looking. */
    return toolbox_start(tools->toolbox, err);
}

static int call(struct mcp_tools *tools, const char *name, const cJSON *arguments,
                struct buf *answer, cJSON *content, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(extras); i++) {
        if (!streq(extras[i].name, name))
            continue;
        AUTO_JSON *checked =
            arguments_check(name, define_extra(tools, name).schema, arguments, answer);
        return checked ? extras[i].run(tools, checked, answer, err) : 1;
    }
    struct tool_answer result;
    if (toolbox_call(tools->toolbox, name, arguments, &result, err) < 0)
        return -1;
    buf_add_str(answer, result.text);
    free(result.text);
    if (result.picture.type) {
        cJSON *part = json_add_object(content, NULL);
        json_add_string(part, "type", "image");
        json_add_string(part, "mimeType", result.picture.type);
        json_add_string(part, "data", result.picture.base64);
        free(result.picture.base64);
    }
    return toolbox_add_diagnostics(tools->toolbox, answer, err) < 0 ? -1 : result.failed;
}

static int call_in_box(struct mcp_tools *tools, const char *name, const cJSON *arguments,
                       struct buf *answer, cJSON *content)
{
    AUTO_ERROR err = {0};
    int result = take_box(tools, &err);
    if (result == 0 && tools->lost_jail) {
        buf_add_str(answer, "[the sandbox was restarted: /tmp is empty, and the person may have "
                            "applied or rolled back changes]\n");
        tools->lost_jail = false;
    }
    if (result == 0)
        result = call(tools, name, arguments, answer, content, &err);
    if (result >= 0)
        return result;
    buf_printf(answer, "cordon: %s", err.message);
    if (err.code == ECANCELED && toolbox_snapshot(tools->toolbox, "cancelled call", &err) >= 0)
        return 1;
    error_print(&err);
    let_go(tools);
    return 1;
}

int mcp_tools_call(struct mcp_tools *tools, const char *name, const cJSON *arguments,
                   cJSON *content)
{
    cJSON *part = json_add_object(content, NULL);
    AUTO_BUF answer = {0};
    int failed = call_in_box(tools, name, arguments, &answer, content);
    json_add_string(part, "type", "text");
    json_add_bytes(part, "text", buf_str(&answer), answer.len);
    return failed;
}

void mcp_tools_idle(struct mcp_tools *tools)
{
    if (!tools->toolbox || !box_is_wanted(tools->box))
        return;
    struct sandbox *sandbox = toolbox_runner(tools->toolbox)->sandbox;
    if (!sandbox || services_any(tools->services) ||
        jail_count_processes(sandbox_jail(sandbox), NULL) <= 0)
        let_go(tools);
}

void mcp_tools_free(struct mcp_tools *tools)
{
    let_go(tools);
    json_free(&tools->list);
    buf_free(&tools->verdict);
    free(TAKE(tools->group));
}
