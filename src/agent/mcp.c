#include "agent/serve/mcp.h"
#include "agent/embedder.h"
#include "agent/serve/mcp_inbox.h"
#include "agent/serve/mcp_tools.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Well within the time for which a command waits for a busy box. */
enum { IDLE_CHECK_MS = 100 };

static const struct cli_option options[] = {
    {"diagnostics", 0, NULL, "add a language server's new errors to each edit's answer"},
    CLI_EMBED_OPTIONS,
    {0},
};

struct service {
    struct mcp_inbox *inbox;
    struct mcp_tools *tools;
};

static int open_box(const void *args, struct box **box, struct error *err)
{
    return cli_open_box(args, BOX_CREATE | BOX_OWN, box, err);
}

static int call(void *context, const cJSON *id, const char *name, const cJSON *arguments,
                struct buf *answer)
{
    const struct service *service = context;
    mcp_inbox_begin(service->inbox, id);
    if (mcp_inbox_is_cancelled(service->inbox, id))
        return -1;
    int failed = mcp_tools_call(service->tools, name, arguments, answer);
    return mcp_inbox_is_cancelled(service->inbox, id) ? -1 : failed;
}

static void cancelled(void *context, const cJSON *id)
{
    mcp_inbox_forget(((const struct service *)context)->inbox, id);
}

static int serve(struct service *service, struct error *err)
{
    const struct mcp_server server = {service->tools->list, service->tools->instructions, call,
                                      cancelled, service};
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
        if (reply && json_write_line(STDOUT_FILENO, reply) < 0)
            return errno == EPIPE ? 0 : error_sys(err, "cannot answer the client");
    }
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_POLICY policy = {0};
    AUTO_EMBEDDER *embedder = NULL;
    AUTO_MCP_INBOX *inbox = NULL;
    signal(SIGPIPE, SIG_IGN);
    if (cli_find_workspace(args, &workspace, err) < 0 ||
        cli_load_policy(args, &workspace, "agent", &policy, err) < 0 ||
        cli_read_embedder(args, &policy, &embedder, err) < 0 ||
        mcp_inbox_open(STDIN_FILENO, &inbox, err) < 0)
        return -1;
    bool diagnoses =
        cli_flag(args, "diagnostics") || json_get_bool(policy.agent, "diagnostics", false);
    AUTO_MCP_TOOLS tools = {&policy,  mcp_inbox_cancel_fd(inbox), open_box, args, embedder,
                            diagnoses};
    return mcp_tools_start(&tools, err) < 0 ? -1 : serve(&(struct service){inbox, &tools}, err);
}

const struct cli_command cli_mcp = {
    .name = "mcp",
    .summary = "Serve the agent's tools, and snapshot and diff, to an MCP client on standard input "
               "and output.",
    .options = options,
    .jail_options = cli_jail_options,
    .run = run,
};
