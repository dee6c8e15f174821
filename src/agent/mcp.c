#include "agent/serve/mcp.h"
#include "agent/embedder.h"
#include "agent/options.h"
#include "agent/serve/mcp_environment.h"
#include "agent/serve/mcp_inbox.h"
#include "agent/serve/mcp_tools.h"
#include "common/base/data.h"
#include "common/base/install.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum {
    /* Well within the time for which a command waits for a busy box. */
    IDLE_CHECK_MS = 100,
    /* Clients built on the TypeScript SDK cancel a call after a minute. */
    DEFAULT_WAIT_MS = 50 * 1000,
    REPORTS_A_WAIT = 10,
};

static const struct cli_option options[] = {
    {"print-config", 0, NULL, "print an entry for a client's list of servers, and exit"},
    {"wait", 0, "DURATION", "let a command go on in the background after this long (50s)"},
    {"diagnostics", 0, NULL, "add a language server's new errors to each edit's answer"},
    CLI_JOIN_OPTION,
    CLI_EMBED_OPTIONS,
    CLI_CHECK_OPTIONS,
    {0},
};

struct service {
    struct mcp_inbox *inbox;
    struct mcp_tools *tools;
};

static int open_box(const void *args, struct box **box, struct error *err)
{
    return cli_open_box(args, BOX_CREATE | BOX_SHARE, box, err);
}

static int call(void *context, const struct mcp_call *call, cJSON *content)
{
    const struct service *service = context;
    mcp_inbox_begin(service->inbox, call);
    int failed = mcp_inbox_is_cancelled(service->inbox, call->id)
                     ? -1
                     : mcp_tools_call(service->tools, call->name, call->arguments, content);
    mcp_inbox_end(service->inbox);
    return mcp_inbox_is_cancelled(service->inbox, call->id) ? -1 : failed;
}

static void cancelled(void *context, const cJSON *id)
{
    mcp_inbox_forget(((const struct service *)context)->inbox, id);
}

static int serve(struct service *service, struct error *err)
{
    const struct mcp_server server = {service->tools->list, service->tools->instructions, call,
                                      cancelled, service};
    if (mcp_inbox_start(service->inbox, &server,
                        (service->tools->wait_ms ?: DEFAULT_WAIT_MS) / REPORTS_A_WAIT, err) < 0)
        return -1;
    AUTO_BUF line = {0};
    for (;;) {
        int timeout_ms = service->tools->box ? IDLE_CHECK_MS : -1;
        enum mcp_arrival arrival = mcp_inbox_next(service->inbox, timeout_ms, &line);
        AUTO_JSON *reply = NULL;
        if (arrival == MCP_END)
            return 0;
        if (arrival == MCP_NOTHING_YET)
            mcp_tools_idle(service->tools);
        else if (arrival == MCP_TOO_LONG)
            reply = mcp_refusal("the message is longer than 16 MiB");
        else if (strspn(buf_str(&line), " \t\r") < line.len)
            reply = mcp_answer(&server, line.data, line.len);
        if (reply && mcp_inbox_send(service->inbox, reply) < 0)
            return errno == EPIPE ? 0 : error_sys(err, "cannot answer the client");
    }
}

static int print_config(const struct cli_args *args, const struct workspace *workspace,
                        const cJSON *wanted, struct error *err)
{
    AUTO_JSON *config = cJSON_CreateObject();
    cJSON *entry = json_add_object(json_add_object(config, "mcpServers"), "cordon");
    AUTO_FREE char *program = install_program("cordon");
    json_add_string(entry, "command", program);
    cJSON *words = json_add_array(entry, "args");
    json_add_string(words, NULL, "mcp");
    json_add_string(words, NULL, "-C");
    json_add_string(words, NULL, workspace->cwd);
    for (size_t i = 0; i < args->given_count; i++) {
        const struct cli_given *given = &args->given[i];
        AUTO_FREE char *word =
            xasprintf("--%s%s%s", given->option->name, *given->value ? "=" : "", given->value);
        if (!streq(given->option->name, "print-config") && !streq(given->option->name, "directory"))
            json_add_string(words, NULL, word);
    }
    cJSON *variables = json_add_object(entry, "env");
    json_add_string(variables, "PATH", text_env("PATH") ?: "");
    mcp_add_environment(wanted, variables);
    return json_write_line(STDOUT_FILENO, config) < 0 ? error_sys(err, "cannot write the entry")
                                                      : 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_JSON *definitions = NULL;
    if (data_load(MCP_DEFINITIONS, &definitions, err) < 0)
        return -1;
    const cJSON *wanted = json_get(definitions, "environment");
    if (!cli_flag(args, "print-config"))
        mcp_inherit_environment(wanted);
    AUTO_WORKSPACE workspace = {0};
    AUTO_POLICY policy = {0};
    AUTO_EMBEDDER *embedder = NULL;
    AUTO_MCP_INBOX *inbox = NULL;
    int64_t wait_ms = DEFAULT_WAIT_MS;
    signal(SIGPIPE, SIG_IGN);
    if (cli_flag(args, "wait") && units_parse_duration(cli_value(args, "wait"), &wait_ms, err) < 0)
        return error_wrap(err, "--wait");
    if (cli_find_workspace(args, &workspace, err) < 0 ||
        cli_load_policy(args, &workspace, "agent", &policy, err) < 0)
        return -1;
    if (cli_flag(args, "print-config"))
        return print_config(args, &workspace, wanted, err);
    CLEANUP(cli_free_check_options) struct criteria_options checks = {0};
    if (cli_read_check_options(args, policy.agent, true, &checks, err) < 0 ||
        cli_read_embedder(args, &policy, &embedder, err) < 0 || mcp_inbox_open(&inbox, err) < 0)
        return -1;
    AUTO_STRV verify_options = {0};
    cli_list_verify_options(args, &verify_options);
    AUTO_MCP_TOOLS tools = {
        .policy = &policy,
        .cancel_fd = mcp_inbox_cancel_fd(inbox),
        .open_box = open_box,
        .context = args,
        .embedder = embedder,
        .diagnoses =
            cli_flag(args, "diagnostics") || json_get_bool(policy.agent, "diagnostics", false),
        .wait_ms = wait_ms,
        .services = &checks.services,
        .definitions = definitions,
        .verify_options = &verify_options,
    };
    return mcp_tools_start(&tools, err) < 0 ? -1 : serve(&(struct service){inbox, &tools}, err);
}

const struct cli_command cli_mcp = {
    .name = "mcp",
    .summary = "Serve the agent's tools, with snapshot, diff and verify, to an MCP client on "
               "standard input "
               "and output.",
    .options = options,
    .jail_options = cli_jail_options,
    .run = run,
};
