/* Keeps one jail on the current folder's default box and works through its arguments, as the agent
 * does with its tools. Each operation prints one line of JSON.
 *
 *   run SCRIPT | timeout MS SCRIPT | cancel SCRIPT | feed BYTES SCRIPT
 *   count | end | snapshot | rollback NUMBER | wait
 *   cover PATH CONTENT (an empty one hides the path)
 */
#include "common/base/fd.h"
#include "common/base/text.h"
#include "common/wire/cover.h"
#include "host/sandbox/sandbox.h"

#include <fcntl.h>
#include <unistd.h>

struct collected {
    struct buf streams[2];
    int cancel; /* written to at the first output, or -1 */
};

static void collect(void *context, int stream, const char *bytes, size_t len)
{
    struct collected *collected = context;
    buf_add(&collected->streams[stream - 1], bytes, len);
    if (collected->cancel >= 0)
        fd_write_all(collected->cancel, "x", 1);
}

static int run_script(struct sandbox *sandbox, const char *script, struct jail_command command,
                      int cancel, cJSON *out, struct error *err)
{
    static const char *const ends[] = {"exited", "not started", "timed out", "cancelled", "limit"};
    struct collected collected = {.cancel = cancel};
    command.argv = (const char *[]){"sh", "-c", script, NULL};
    command.output = collect;
    command.context = &collected;
    struct jail_result result = {0};
    int outcome = sandbox_run(sandbox, &command, &result, err);
    json_add_string(out, "end", ends[result.end]);
    json_add_int(out, "status", result.status);
    json_add_string(out, "output", buf_str(&collected.streams[0]));
    json_add_string(out, "errors", buf_str(&collected.streams[1]));
    buf_free(&collected.streams[0]);
    buf_free(&collected.streams[1]);
    free(result.reason);
    return outcome;
}

static int op_run(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    return run_script(sandbox, args[0], (struct jail_command){0}, -1, out, err);
}

static int op_timeout(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    struct jail_command command = {.timeout_ms = strtol(args[0], NULL, 10)};
    return run_script(sandbox, args[1], command, -1, out, err);
}

static int op_cancel(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    AUTO_FD reader = ends[0];
    AUTO_FD writer = ends[1];
    return run_script(sandbox, args[0], (struct jail_command){.cancel_fd = reader}, writer, out,
                      err);
}

static int op_feed(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    AUTO_BUF input = {0};
    for (long left = strtol(args[0], NULL, 10); left > 0; left--)
        buf_add_char(&input, 'x');
    return run_script(sandbox, args[1], (struct jail_command){.input = &input}, -1, out, err);
}

static int add_number(cJSON *out, int number)
{
    json_add_int(out, "number", number);
    return number;
}

static int op_count(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    (void)args;
    return add_number(out, jail_count_processes(sandbox_jail(sandbox), err));
}

static int op_end(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    (void)args;
    return add_number(out, jail_end_processes(sandbox_jail(sandbox), err));
}

static int op_snapshot(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    (void)args;
    return add_number(out, sandbox_snapshot(sandbox, &(struct box_step){"agent", "step"}, err));
}

static int op_rollback(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    return add_number(out, sandbox_rollback(sandbox, (int)strtol(args[0], NULL, 10), err));
}

static int op_wait(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    (void)sandbox, (void)args, (void)out;
    AUTO_BUF line = {0};
    return fd_read_some(STDIN_FILENO, &line, 1) < 0 ? error_sys(err, "cannot wait") : 0;
}

static int op_cover(struct sandbox *sandbox, char **args, cJSON *out, struct error *err)
{
    (void)out;
    static int socket = -1;
    if (socket < 0 && (socket = jail_open_covers(sandbox_jail(sandbox), err)) < 0)
        return -1;
    struct jail_cover cover = {
        *args[0] ? args[0] : NULL, *args[1] ? 0644 : 0, {args[1], strlen(args[1])}};
    return cover_send(socket, &cover) < 0 ? error_sys(err, "cannot send the cover") : 0;
}

static const struct operation {
    const char *name;
    int arguments;
    int (*run)(struct sandbox *sandbox, char **args, cJSON *out, struct error *err);
} operations[] = {
    {"run", 1, op_run},           {"timeout", 2, op_timeout},   {"cancel", 1, op_cancel},
    {"feed", 2, op_feed},         {"count", 0, op_count},       {"end", 0, op_end},
    {"snapshot", 0, op_snapshot}, {"rollback", 1, op_rollback}, {"wait", 0, op_wait},
    {"cover", 2, op_cover},
};

static int drive(int argc, char **argv, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_POLICY policy = {0};
    AUTO_BOX *box = NULL;
    AUTO_SANDBOX *sandbox = NULL;
    if (workspace_find(NULL, &workspace, err) < 0)
        return -1;
    struct policy_request request = {NULL, "default", workspace.root, workspace.cwd};
    struct sandbox_options options = {.policy = &policy, .step = {"agent", "driver"}};
    if (policy_load(&request, &policy, err) < 0 ||
        box_open(&workspace, "default", BOX_CREATE | BOX_OWN, &box, err) < 0 ||
        sandbox_open(box, &options, &sandbox, err) < 0)
        return -1;
    for (int at = 1; at < argc;) {
        const struct operation *found = NULL;
        for (size_t i = 0; i < ARRAY_LEN(operations); i++)
            found = streq(operations[i].name, argv[at]) ? &operations[i] : found;
        if (!found || at + found->arguments >= argc)
            return error_usage(err, "bad operation '%s'", argv[at]);
        AUTO_JSON *out = cJSON_CreateObject();
        AUTO_ERROR failure = {0};
        if (found->run(sandbox, argv + at + 1, out, &failure) < 0)
            json_add_string(out, "error", failure.message);
        json_write_line(STDOUT_FILENO, out);
        at += 1 + found->arguments;
    }
    return sandbox_close(sandbox, err);
}

int main(int argc, char **argv)
{
    AUTO_ERROR err = {0};
    if (drive(argc, argv, &err) == 0)
        return 0;
    error_print(&err);
    return EXIT_CORDON_FAILED;
}
