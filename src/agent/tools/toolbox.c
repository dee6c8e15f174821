#include "agent/tools/toolbox.h"

#include "agent/tools/aliases.h"
#include "agent/tools/arguments.h"
#include "agent/tools/excerpts.h"
#include "agent/tools/logs.h"
#include "agent/tools/servers.h"
#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/changed.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define DEFINITIONS "data/prompts/tools.json"

enum { DEFAULT_TIMEOUT_S = 120, MAX_TIMEOUT_S = 3600, LABEL_BYTES = 120 };

/* Each adds its answer, and returns 0, 1 if the answer is a failure, or -1. */
typedef int tool_function(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                          struct buf *answer, struct tool_answer *out, struct error *err);

static tool_function use_file_tool, view_file, run_command, roll_back, install;

static const struct behaviour {
    const char *name;
    tool_function *run;
    enum { READS, WRITES, RUNS, INSTALLS } effect;
    const char *subject; /* the argument that says most about a call */
} behaviours[] = {
    {"view_file", view_file, READS, "path"},
    {"write_file", use_file_tool, WRITES, "path"},
    {"edit_file", use_file_tool, WRITES, "path"},
    {"apply_patch", use_file_tool, WRITES, NULL},
    {"run_command", run_command, RUNS, "command"},
    {"grep_search", use_file_tool, READS, "pattern"},
    {"list_files", use_file_tool, READS, "path"},
    {"find_symbol", use_file_tool, READS, "name"},
    {"repo_map", use_file_tool, READS, "query"},
    {"diagnostics", use_file_tool, READS, "path"},
    {"rollback", roll_back, READS, "snapshot"},
    {"install", install, INSTALLS, "packages"}, /* last, since it may not be offered */
};

struct move {
    int from, to;
};

struct toolbox {
    struct box *box;
    struct toolbox_options options;
    cJSON *definitions;
    cJSON *aliases;
    struct tool *tools; /* those of `behaviours`, then those of MCP servers */
    size_t tool_count;
    struct strv problems;
    struct strv told_data;
    char *logs;
    struct runner runner;
    bool has_edits; /* that toolbox_add_diagnostics() has not seen */
    bool sees;
    bool was_shared;
    bool has_services; /* they were started in this jail */
    int earliest;
    struct move *moves; /* the parent of each snapshot that was made here */
    size_t move_count;
};

static int load_definitions(struct toolbox *toolbox, struct error *err)
{
    if (data_load(DEFINITIONS, &toolbox->definitions, err) < 0 ||
        data_load("data/tool-aliases.json", &toolbox->aliases, err) < 0)
        return -1;
    if (!toolbox->options.install)
        cJSON_DeleteItemFromObjectCaseSensitive(toolbox->definitions, "install");
    for (size_t i = 0; i < ARRAY_LEN(behaviours) - !toolbox->options.install; i++) {
        const cJSON *definition = json_get(toolbox->definitions, behaviours[i].name);
        struct tool *tool = PUSH(toolbox->tools, toolbox->tool_count);
        *tool = (struct tool){behaviours[i].name, json_get_string(definition, "description"),
                              json_get(definition, "parameters")};
        if (!tool->description || !cJSON_IsObject(json_get(tool->schema, "properties")))
            return error_set(err, DEFINITIONS " does not define %s", tool->name);
    }
    return 0;
}

int toolbox_new(struct box *box, const struct toolbox_options *options, struct toolbox **out,
                struct error *err)
{
    AUTO_TOOLBOX *toolbox = xcalloc(1, sizeof(*toolbox));
    toolbox->box = box;
    toolbox->options = *options;
    toolbox->logs = logs_folder(box);
    toolbox->runner =
        (struct runner){.workspace = box_workspace(box),
                        .retrieval = retrieval_new(box, options->policy, options->embedder),
                        .logs = toolbox->logs,
                        .answer_bytes = TOOLBOX_DEFAULT_ANSWER,
                        .cancel_fd = options->cancel_fd,
                        .deadline = options->deadline};
    if (load_definitions(toolbox, err) < 0 || failures_load(&toolbox->runner.rules, err) < 0 ||
        fs_make_folders(AT_FDCWD, toolbox->logs, 0700, err) < 0)
        return -1;
    *out = TAKE(toolbox);
    return 0;
}

void toolbox_free(struct toolbox **pointer)
{
    struct toolbox *toolbox = TAKE(*pointer);
    if (!toolbox)
        return;
    toolbox_stop_services(toolbox, NULL);
    retrieval_free(&toolbox->runner.retrieval);
    sandbox_free(&toolbox->runner.sandbox);
    failures_free(toolbox->runner.rules);
    json_free(&toolbox->definitions);
    json_free(&toolbox->aliases);
    free(toolbox->tools);
    strv_free(&toolbox->problems);
    strv_free(&toolbox->told_data);
    free(toolbox->logs);
    free(toolbox->moves);
    free(toolbox);
}

const struct tool *toolbox_tools(const struct toolbox *toolbox, size_t *count)
{
    *count = toolbox->tool_count;
    return toolbox->tools;
}

static const struct behaviour *find_behaviour(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(behaviours); i++)
        if (streq(behaviours[i].name, name))
            return &behaviours[i];
    return NULL;
}

struct runner *toolbox_runner(struct toolbox *toolbox)
{
    return &toolbox->runner;
}

void toolbox_set_sees(struct toolbox *toolbox, bool sees)
{
    toolbox->sees = sees;
}

void toolbox_set_earliest(struct toolbox *toolbox, int snapshot)
{
    toolbox->earliest = snapshot;
}

/* -1 if the snapshot was not made here. */
static int parent_of(const struct toolbox *toolbox, int snapshot)
{
    for (size_t i = toolbox->move_count; i-- > 0;)
        if (toolbox->moves[i].to == snapshot)
            return toolbox->moves[i].from;
    return -1;
}

/* The services' data comes and goes by snapshots that are no step of the model's to undo. */
static void skip_step(struct toolbox *toolbox, int before)
{
    struct move move = {parent_of(toolbox, before), box_head(toolbox->box)};
    *PUSH(toolbox->moves, toolbox->move_count) = move;
}

/* While others keep the jail running, the data waits for the next start. */
static int drop_service_data(struct toolbox *toolbox, bool again, struct error *err)
{
    if (!box_is_owned(toolbox->box))
        return 0;
    int before = box_head(toolbox->box);
    struct box_step step = {"agent", "leave out the services' data", toolbox->options.group};
    if (services_drop_data(toolbox->box, again, toolbox->options.written, &step, err) < 0)
        return -1;
    skip_step(toolbox, before);
    return 0;
}

int toolbox_start(struct toolbox *toolbox, struct error *err)
{
    if (toolbox->runner.sandbox)
        return 0;
    if (drop_service_data(toolbox, false, err) < 0)
        return -1;
    struct sandbox_options options = {.policy = toolbox->options.policy,
                                      .shared = !box_is_throwaway(toolbox->box),
                                      .tools = true,
                                      .logs = toolbox->logs,
                                      .step = {"agent", "unfinished step", toolbox->options.group}};
    return sandbox_open(toolbox->box, &options, &toolbox->runner.sandbox, err);
}

int toolbox_add_servers(struct toolbox *toolbox, struct error *err)
{
    const cJSON *servers = json_get(toolbox->options.policy->agent, "mcp_servers"), *each;
    cJSON_ArrayForEach(each, servers)
        if (toolbox_start(toolbox, err) < 0 ||
            servers_list(&toolbox->runner, each, toolbox->definitions, &toolbox->problems, err) < 0)
            return -1;
    cJSON_ArrayForEach(each, toolbox->definitions)
        if (json_get(each, "server"))
            *PUSH(toolbox->tools, toolbox->tool_count) = (struct tool){
                each->string, json_get_string(each, "description"), json_get(each, "parameters")};
    return 0;
}

void toolbox_take_problems(struct toolbox *toolbox, struct strv *out)
{
    strv_extend(out, &toolbox->problems);
    strv_free(&toolbox->problems);
}

int toolbox_stop(struct toolbox *toolbox, struct error *err)
{
    AUTO_SANDBOX *sandbox = TAKE(toolbox->runner.sandbox);
    if (!sandbox)
        return 0;
    int processes = jail_count_processes(sandbox_jail(sandbox), NULL);
    toolbox->has_services = false;
    toolbox->was_shared |= sandbox_was_shared(sandbox);
    if (sandbox_close(sandbox, err) < 0 || drop_service_data(toolbox, false, err) < 0)
        return -1;
    return processes < 0 || !box_is_owned(toolbox->box) ? 0 : processes;
}

bool toolbox_was_shared(const struct toolbox *toolbox)
{
    return toolbox->was_shared;
}

int toolbox_check_alone(struct toolbox *toolbox, struct error *err)
{
    if (toolbox->runner.sandbox)
        return sandbox_check_alone(toolbox->runner.sandbox, err);
    return box_own(toolbox->box, err);
}

int toolbox_stop_services(struct toolbox *toolbox, struct error *err)
{
    return toolbox->has_services ? toolbox_stop(toolbox, err) : 0;
}

static int note_data(struct toolbox *toolbox, int clean, struct strv *paths, struct error *err)
{
    struct sandbox *sandbox = toolbox->runner.sandbox;
    struct box_step step = {"agent", "start the services", toolbox->options.group};
    strv_free(paths);
    return sandbox_snapshot(sandbox, &step, err) < 0
               ? -1
               : services_note_data(toolbox->box, sandbox_plan(sandbox), clean, paths, err);
}

static void tell_of_data(struct toolbox *toolbox, const struct strv *paths, struct buf *answer)
{
    AUTO_FREE char *names = box_changed_names(paths);
    if (!paths->len || strv_contains(&toolbox->told_data, names))
        return;
    strv_add(&toolbox->told_data, names);
    strv_printf(&toolbox->problems, "the services' data stays out of the patch: %s", names);
    buf_printf(answer,
               "[The services wrote %s. That is data, and stays out of the patch. A new file of "
               "yours there needs write_file.]\n",
               names);
}

/* Returns 1, with the reason in `answer`, if they do not start after the model's changes. */
static int start_services(struct toolbox *toolbox, struct buf *answer, struct error *err)
{
    if (toolbox->has_services || !services_any(toolbox->options.services))
        return 0;
    if (toolbox_snapshot(toolbox, "background work", err) < 0)
        return -1;
    int clean = box_head(toolbox->box);
    AUTO_STRV data = {0};
    AUTO_ERROR down = {0};
    toolbox->has_services = true;
    int started = services_keep_up(toolbox->options.services, &toolbox->runner, &down);
    if (note_data(toolbox, clean, &data, err) < 0 ||
        (started == 0 && box_workspace(toolbox->box)->git_dir &&
         (services_hide_from_git(&toolbox->runner, &data, err) < 0 ||
          note_data(toolbox, clean, &data, err) < 0)))
        return -1;
    skip_step(toolbox, clean);
    if (started == 0) {
        tell_of_data(toolbox, &data, answer);
        return 0;
    }
    if (down.code != SERVICES_DOWN || parent_of(toolbox, clean) < 0)
        return error_move(err, &down);
    buf_printf(answer, "Nothing was run. After your changes, %s", down.message);
    return toolbox_stop(toolbox, err) < 0 ? -1 : 1;
}

int toolbox_snapshot(struct toolbox *toolbox, const char *label, struct error *err)
{
    if (!toolbox->runner.sandbox)
        return 0;
    int from = box_head(toolbox->box);
    struct box_step step = {"agent", label, toolbox->options.group};
    int made = sandbox_snapshot(toolbox->runner.sandbox, &step, err);
    if (made > 0)
        *PUSH(toolbox->moves, toolbox->move_count) = (struct move){from, box_head(toolbox->box)};
    return made;
}

int toolbox_rollback(struct toolbox *toolbox, int snapshot, struct error *err)
{
    if (toolbox_check_alone(toolbox, err) < 0)
        return error_wrap(err, "cannot roll back");
    if (!services_any(toolbox->options.services) && box_is_owned(toolbox->box))
        return toolbox_start(toolbox, err) < 0
                   ? -1
                   : sandbox_rollback(toolbox->runner.sandbox, snapshot, err);
    /* Only a new jail has no data in /tmp and /run, and only its own can be mounted anew. */
    int ended = toolbox_stop(toolbox, err);
    if (ended < 0 || box_rollback(toolbox->box, snapshot, err) < 0)
        return -1;
    return drop_service_data(toolbox, true, err) < 0 ? -1 : ended;
}

static int use_file_tool(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                         struct buf *answer, struct tool_answer *out, struct error *err)
{
    (void)out;
    return runner_tool(&toolbox->runner, name, arguments, answer, err);
}

static int view_file(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                     struct buf *answer, struct tool_answer *out, struct error *err)
{
    int status = runner_tool(&toolbox->runner, name, arguments, answer, err);
    if (status != 1 || !toolbox->sees || !strstr(buf_str(answer), " is a binary file"))
        return status;
    const char *path = json_get_string(arguments, "path");
    if (picture_read(&toolbox->runner, path, &out->picture, answer, err) < 0)
        return -1;
    if (!out->picture.type)
        return status;
    buf_truncate(answer, 0);
    buf_printf(answer, "%s is a picture, which follows.", path);
    return 0;
}

/* Models that were trained with Codex expect apply_patch to be a command. */
#define PATCH_FUNCTION                                                                             \
    "command -v apply_patch >/dev/null || { apply_patch() { "                                      \
    "if [ $# = 0 ]; then cat; else printf %s \"$1\"; fi | " JAIL_SH_ROOT SANDBOX_TOOL              \
    " apply_patch; }; "                                                                            \
    "applypatch() { apply_patch \"$@\"; }; "                                                       \
    "[ -z \"${BASH-}\" ] || export -f apply_patch applypatch; }; "

static int run_command(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                       struct buf *answer, struct tool_answer *out, struct error *err)
{
    const char *command = json_get_string(arguments, "command") ?: "";
    int64_t seconds = json_get_int(arguments, "timeout", 0) ?: DEFAULT_TIMEOUT_S;
    if (!*command || strlen(command) > RUNNER_MAX_COMMAND) {
        buf_printf(answer, "%s takes a command of 1 to %d bytes. Put a longer one in a file.", name,
                   RUNNER_MAX_COMMAND);
        return 1;
    }
    if (seconds < 0) {
        buf_printf(answer, "\"timeout\" is in seconds, from 1 to %d.", MAX_TIMEOUT_S);
        return 1;
    }
    int64_t timeout_ms = 1000 * (seconds < MAX_TIMEOUT_S ? seconds : MAX_TIMEOUT_S);
    int64_t most_ms = toolbox->options.policy->limits.timeout_ms;
    timeout_ms = most_ms && most_ms < timeout_ms ? most_ms : timeout_ms;
    bool background = json_get_bool(arguments, "background", false);
    bool patches = strstr(command, "apply_patch") || strstr(command, "applypatch");
    AUTO_FREE char *line = xasprintf("%s%s", patches ? PATCH_FUNCTION : "", command);
    AUTO_RUN run = {0};
    if ((background ? runner_start(&toolbox->runner, line, &run, err)
                    : runner_run_for(&toolbox->runner, line, toolbox->options.wait_ms, timeout_ms,
                                     &run, err)) < 0)
        return -1;
    /* The status of a command that goes on is not known yet. */
    bool detached = text_ends_with(run.text, DETACHED_END "\n[exit status 0]");
    buf_add(answer, run.text, strlen(run.text) - (detached ? strlen("\n[exit status 0]") : 0));
    out->failure = run.status != 0 && run.findings.errors ? run.findings.signature : 0;
    out->judges = out->failure || run.findings.counts.seen;
    if (run.status == 0)
        return 0;
    return excerpts_add_failures(&toolbox->runner, &run, NULL, answer, err) < 0 ? -1 : 1;
}

static int use_server(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                      struct buf *answer, struct tool_answer *out, struct error *err)
{
    return servers_call(&toolbox->runner, json_get(toolbox->options.policy->agent, "mcp_servers"),
                        json_get(toolbox->definitions, name), arguments, answer,
                        toolbox->sees ? &out->picture : NULL, &toolbox->problems, err);
}

/* -1 if there is none. */
static int rollback_target(struct toolbox *toolbox, const char *wanted)
{
    if (!wanted || !*wanted)
        return parent_of(toolbox, box_head(toolbox->box));
    int target;
    if (streq(wanted, "start") || streq(wanted, "base"))
        return toolbox->earliest;
    return box_find_snapshot(toolbox->box, wanted, &target, NULL) < 0 ? -1 : target;
}

static int roll_back(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                     struct buf *answer, struct tool_answer *out, struct error *err)
{
    (void)out;
    const char *wanted = json_get_string(arguments, "snapshot");
    int target = rollback_target(toolbox, wanted);
    if (target < toolbox->earliest) {
        buf_printf(answer, "%s. %s takes the number of a snapshot of yours, or \"start\".",
                   wanted && *wanted ? "There is no such snapshot" : "There is no step to undo",
                   name);
        return 1;
    }
    AUTO_ERROR crowded = {0};
    if (toolbox_check_alone(toolbox, &crowded) < 0 && crowded.code == EBUSY) {
        buf_printf(answer, "Nothing was rolled back: %s. Undo your edits with other edits.",
                   crowded.message);
        return 1;
    }
    if (toolbox_snapshot(toolbox, "before a rollback", err) < 0)
        return -1;
    int left = box_head(toolbox->box);
    int ended = toolbox_rollback(toolbox, target, err);
    if (ended < 0)
        return -1;
    buf_printf(answer, "Rolled back to snapshot %d. The state before that is snapshot %d.", target,
               left);
    if (services_any(toolbox->options.services))
        buf_add_str(answer, " The services start afresh, and /tmp is empty.");
    else if (ended)
        buf_printf(answer, " This ended %d background process%s.", ended, ended == 1 ? "" : "es");
    return 0;
}

/* It takes several snapshots, which are one step to undo. */
static int install(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                   struct buf *answer, struct tool_answer *out, struct error *err)
{
    (void)name;
    if (toolbox_snapshot(toolbox, "background work", err) < 0)
        return -1;
    int before = box_head(toolbox->box);
    int status = toolbox->options.install(toolbox->options.context, arguments, answer, err);
    if (status != 0 || toolbox_snapshot(toolbox, "install", err) < 0)
        return status ?: -1;
    out->snapshot = box_head(toolbox->box);
    *PUSH(toolbox->moves, toolbox->move_count) = (struct move){before, out->snapshot};
    buf_printf(answer, "\n[snapshot %d]", out->snapshot);
    return 0;
}

int toolbox_add_diagnostics(struct toolbox *toolbox, struct buf *out, struct error *err)
{
    AUTO_BUF text = {0};
    if (!toolbox->options.diagnoses || !toolbox->has_edits)
        return 0;
    toolbox->has_edits = false;
    if (toolbox_start(toolbox, err) < 0 ||
        runner_tool(&toolbox->runner, "diagnostics", NULL, &text, err) < 0)
        return -1;
    if (text.len)
        buf_printf(out, "%s[diagnostics]\n%s", out->len ? "\n" : "", text.data);
    return 0;
}

char *toolbox_describe(const char *name, const cJSON *arguments)
{
    const struct behaviour *behaviour = find_behaviour(name);
    const char *subject = behaviour && behaviour->subject ? behaviour->subject : "";
    AUTO_STRV words = {0};
    strv_add(&words, name);
    if (json_get_string(arguments, subject))
        strv_add(&words, json_get_string(arguments, subject));
    for (const cJSON *item = json_first(arguments, subject); item; item = item->next)
        strv_add(&words, cJSON_GetStringValue(item) ?: "?");
    AUTO_FREE char *whole = strv_join(&words, " ");
    size_t len = text_utf8_cut(whole, strcspn(whole, "\n"), LABEL_BYTES);
    return xasprintf("%.*s%s", (int)len, whole, whole[len] ? " ..." : "");
}

/* Most commands change nothing but what they build. */
static bool has_edited_old_file(const struct toolbox *toolbox, int snapshot)
{
    AUTO_STRV paths = {0};
    box_changed_files(toolbox->box, parent_of(toolbox, snapshot), snapshot, &paths, NULL);
    FOR_EACH(path, paths.items, paths.len) {
        AUTO_FREE char *on_host = path_join(box_workspace(toolbox->box)->root, *path);
        if (access(on_host, F_OK) == 0)
            return true;
    }
    return false;
}

static int carry_out(struct toolbox *toolbox, const struct behaviour *behaviour,
                     const cJSON *arguments, struct buf *text, struct tool_answer *out,
                     struct error *err)
{
    if (toolbox_start(toolbox, err) < 0)
        return -1;
    int status = behaviour->effect == RUNS ? start_services(toolbox, text, err) : 0;
    if (status)
        return status;
    status = behaviour->run(toolbox, behaviour->name, arguments, text, out, err);
    if (status < 0 || behaviour->effect == READS)
        return status;
    AUTO_FREE char *label = toolbox_describe(behaviour->name, arguments);
    int made = toolbox_snapshot(toolbox, label, err);
    if (made > 0) {
        out->snapshot = box_head(toolbox->box);
        out->wrote = behaviour->effect == WRITES;
        toolbox->has_edits |= out->wrote || (toolbox->options.diagnoses &&
                                             has_edited_old_file(toolbox, out->snapshot));
        buf_printf(text, "%s[snapshot %d]", text_ends_with(buf_str(text), "\n") ? "" : "\n",
                   out->snapshot);
    }
    if (made < 0 || (behaviour->effect == RUNS &&
                     services_keep_up(toolbox->options.services, &toolbox->runner, err) < 0))
        return -1;
    return status;
}

bool toolbox_translate(const struct toolbox *toolbox, char **name, cJSON *arguments)
{
    if (!json_get(json_get(toolbox->definitions, *name), "server"))
        aliases_translate(toolbox->aliases, toolbox->definitions, name, arguments);
    return json_get(toolbox->definitions, *name);
}

/* Names in `ignored` the arguments that the tool lacks. Returns NULL, as arguments_check() does, if
 * a change might not be the intended one without them. */
static cJSON *check_call(const struct toolbox *toolbox, const struct behaviour *behaviour,
                         const cJSON *arguments, struct buf *ignored, struct buf *problem)
{
    const cJSON *schema = toolbox->tools[behaviour - behaviours].schema, *argument;
    AUTO_JSON *checked = arguments_check(behaviour->name, schema, arguments, problem);
    if (!checked)
        return NULL;
    bool changes = behaviour->effect != READS || behaviour->run == roll_back;
    cJSON_ArrayForEach(argument, arguments) {
        if (json_get(json_get(schema, "properties"), argument->string) || cJSON_IsNull(argument))
            continue;
        if (changes && !aliases_is_harmless(toolbox->aliases, argument)) {
            buf_printf(problem, "Unknown argument \"%.60s\". Nothing was done. ", argument->string);
            arguments_describe(behaviour->name, schema, problem);
            return NULL;
        }
        buf_printf(ignored, "%s%.60s", ignored->len ? ", " : "", argument->string);
    }
    return TAKE(checked);
}

int toolbox_call(struct toolbox *toolbox, const char *given_name, const cJSON *given,
                 struct tool_answer *out, struct error *err)
{
    *out = (struct tool_answer){0};
    AUTO_FREE char *name = xstrdup(given_name);
    AUTO_JSON *arguments = cJSON_Duplicate(given, true);
    toolbox_translate(toolbox, &name, arguments);
    AUTO_BUF text = {0};
    AUTO_BUF ignored = {0};
    AUTO_JSON *checked = NULL;
    const struct behaviour served = {name, use_server, RUNS}, *behaviour = find_behaviour(name);
    if (behaviour && !json_get(toolbox->definitions, name)) {
        buf_add_str(&text,
                    "Nothing can be installed, since the user has opened no registry to this "
                    "task. That takes the option --setup-allow.");
    } else if (behaviour) {
        checked = check_call(toolbox, behaviour, arguments, &ignored, &text);
    } else if (json_get(toolbox->definitions, name)) {
        behaviour = &served;
        checked = TAKE(arguments) ?: cJSON_CreateObject();
    } else {
        buf_printf(&text, "There is no tool \"%.60s\". The tools are", name);
        for (size_t i = 0; i < toolbox->tool_count; i++)
            buf_printf(&text, "%s %s", i ? "," : "", toolbox->tools[i].name);
        buf_add_char(&text, '.');
    }
    int status = checked ? carry_out(toolbox, behaviour, checked, &text, out, err) : 1;
    if (status < 0)
        return -1;
    if (checked && ignored.len)
        buf_printf(&text, "%s[ignored: %s]", text_ends_with(buf_str(&text), "\n") ? "" : "\n",
                   ignored.data);
    out->failed = status != 0;
    out->text = buf_take(&text);
    return 0;
}
