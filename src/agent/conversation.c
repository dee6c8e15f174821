#include "agent/conversation.h"

#include "agent/acp/server.h"
#include "agent/engine/engine.h"
#include "agent/engine/tasks.h"
#include "agent/kept.h"
#include "agent/options.h"
#include "agent/terminal/chat.h"
#include "agent/terminal/screen.h"
#include "agent/terminal/view.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

#include <stdio.h>
#include <unistd.h>

static int open_box(const void *args, int flags, struct box **box, struct error *err)
{
    return cli_open_box(args, flags, box, err);
}

/* The editor's servers take the place of the user's of the same name. */
static void add_servers(struct policy *policy, const cJSON *servers)
{
    for (const cJSON *server = servers->child; server; server = server->next) {
        policy->agent = policy->agent ?: cJSON_CreateObject();
        cJSON *all = cJSON_GetObjectItemCaseSensitive(policy->agent, "mcp_servers")
                         ?: json_add_object(policy->agent, "mcp_servers");
        json_set(all, server->string, cJSON_Duplicate(server, true));
    }
}

/* `thread` is NULL in a terminal. */
static int serve(const struct cli_args *given, const struct thread *thread, int cancel_fd,
                 struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_KEPT_ARGS recalled = {0};
    AUTO_STRV kept = {0};
    AUTO_POLICY policy = {0};
    AUTO_AGENT_OPTIONS read = {.options.kept = &kept};
    AUTO_STRV verify_options = {0};
    const struct cli_args *args = &recalled.args;
    if (cli_find_workspace(given, &workspace, err) < 0 ||
        kept_recall(given, &workspace, &recalled, err) < 0 ||
        cli_load_policy(args, &workspace, "agent", &policy, err) < 0 ||
        cli_read_agent_options(args, &policy, &read, err) < 0 ||
        kept_list(args, &policy, &kept, err) < 0)
        return -1;
    read.options.cancel_fd = cancel_fd;
    if (thread) {
        add_servers(&policy, thread->servers);
        read.options.resume = thread->is_stored;
    }
    cli_list_verify_options(args, &verify_options);
    struct engine engine = {.options = read.options,
                            .policy = &policy,
                            .workspace = &workspace,
                            .box_name = cli_box_name(args),
                            .verify_options = &verify_options,
                            .open_box = open_box,
                            .context = args,
                            .in_editor = thread};
    return engine_serve(&engine, err);
}

static int run_engine(const struct cli_args *args, const struct thread *thread, int cancel_fd)
{
    AUTO_ERROR err = {0};
    if (serve(args, thread, cancel_fd, &err) == 0)
        return EXIT_SUCCESS;
    engine_report_failure(&err);
    return err.usage ? EXIT_USAGE : EXIT_CORDON_FAILED;
}

static int run_for_terminal(void *args, int cancel_fd)
{
    return run_engine(args, NULL, cancel_fd);
}

bool cli_wants_conversation(const struct cli_args *args)
{
    if (args->operands.len || cli_flag(args, "file") || cli_flag(args, "json") ||
        cli_flag(args, "output") || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return false;
    AUTO_BOX *box = NULL;
    AUTO_TASK task = {0};
    return !cli_flag(args, "resume") ||
           (cli_open_box(args, 0, &box, NULL) == 0 && task_load_latest(box, &task, NULL) == 0 &&
            task.conversation && !task.imported);
}

static int refuse_attempts(const struct cli_args *args, struct error *err)
{
    return cli_flag(args, "attempts") ? error_usage(err, "a conversation takes no --attempts") : 0;
}

int cli_converse(const struct cli_args *args, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    if (streq(text_env("TERM") ?: "", "dumb")) {
        error_usage(err, "a conversation needs a terminal that can move its cursor");
        return error_hint(err, "TERM is dumb; give a task, or use 'cordon acp' from the editor");
    }
    if (refuse_attempts(args, err) < 0 || cli_find_workspace(args, &workspace, err) < 0) {
        err->usage = true;
        return -1;
    }
    return chat_run(&workspace, run_for_terminal, (void *)args, err);
}

/* A session's folder and box count as the last options given. */
static int run_for_editor(const void *context, const struct thread *thread, int cancel_fd)
{
    struct cli_args args = *(const struct cli_args *)context;
    AUTO_FREE struct cli_given *given = xcalloc(args.given_count + 2, sizeof(*given));
    for (size_t i = 0; i < args.given_count; i++)
        given[i] = args.given[i];
    given[args.given_count++] = (struct cli_given){&(struct cli_option){"directory"}, thread->cwd};
    given[args.given_count++] = (struct cli_given){&(struct cli_option){"box"}, thread->id};
    args.given = given;
    return run_engine(&args, thread, cancel_fd);
}

static int run_acp(const struct cli_args *args, struct error *err)
{
    if (cli_flag(args, "box") || cli_flag(args, "directory"))
        return error_usage(err, "each session has a box of its own, in the folder that the editor "
                                "names, so acp takes neither -b nor -C");
    return refuse_attempts(args, err) < 0 ? -1 : server_run(run_for_editor, args, err);
}

const struct cli_command cli_acp = {
    .name = "acp",
    .summary = "Serves the coding agent to an editor, over the Agent Client Protocol on standard\n"
               "input and output.",
    .options = (const struct cli_option[]){CLI_AGENT_OPTIONS, {0}},
    .jail_options = cli_jail_options,
    .failure_status = EXIT_CORDON_FAILED,
    .run = run_acp,
};

static void print_json(void *context, const cJSON *event)
{
    (void)context;
    cli_print_json(event);
}

static void print_rows(void *context, const cJSON *event)
{
    struct view *view = context;
    AUTO_BUF text = {0};
    bool colour = text_wants_colour(STDOUT_FILENO);
    view_event(view, event);
    FOR_EACH(row, view->rows.lines.items, view->rows.lines.len) {
        rows_print(&text, *row, colour);
        buf_add_char(&text, '\n');
    }
    rows_free(&view->rows);
    fputs(buf_str(&text), stdout);
}

static int run_log(const struct cli_args *args, struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_TASK task = {0};
    if (cli_open_box(args, 0, &box, err) < 0 ||
        tasks_find(box, args->operands.len ? args->operands.items[0] : NULL, &task, err) < 0)
        return -1;
    if (cli_flag(args, "json"))
        return tasks_replay(box, &task, 0, print_json, NULL, err);
    struct screen screen = {0};
    screen_measure(&screen);
    CLEANUP(view_free) struct view view = {.rows.width = screen.columns - 1, .replays = true};
    printf("task %s\n", task.id);
    return tasks_replay(box, &task, 0, print_rows, &view, err);
}

/* `cordon log` hands --task over to this. */
const struct cli_command cli_log_task = {
    .name = "log",
    .options = (const struct cli_option[]){{"task"}, {0}},
    .max_operands = 1,
    .json = true,
    .run = run_log,
};
