#include "cli/running.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/wire/mark.h"
#include "host/options/open_box.h"
#include "host/options/print.h"
#include "host/sandbox/share.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

enum { COMMAND_MAX = 4096, GRACE_MS = 5000, LEAVING_MS = 15000, PAUSE_MS = 10 };

/* Returns 1, or 0 if nothing runs. */
static int join(const struct cli_args *args, struct share *share, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_BOX *box = NULL;
    AUTO_ERROR cause = {0};
    if (cli_find_workspace(args, &workspace, err) < 0)
        return -1;
    int joined = share_visit(&workspace, cli_box_name(args), share, err);
    if (joined)
        return joined;
    if (cli_open_box_of(args, &workspace, 0, &box, &cause) < 0)
        return cause.code == ENOENT && cli_box_is_default(args) ? 0 : error_move(err, &cause);
    if (!box_is_busy(box))
        return 0;
    error_code(err, EBUSY, "box '%s' is busy, but has no jail that can be joined", box_name(box));
    return error_hint(err,
                      "another cordon is working on it; wait for that, or end it where it runs");
}

static int compare_numbers(const void *left, const void *right)
{
    long a = strtol(*(char *const *)left, NULL, 10), b = strtol(*(char *const *)right, NULL, 10);
    return (a > b) - (a < b);
}

static void add_process(int proc, const char *pid, cJSON *list)
{
    AUTO_FREE char *path = xasprintf("%s/cmdline", pid);
    AUTO_FD file = fs_open_beneath(proc, path, O_RDONLY, 0);
    AUTO_BUF line = {0};
    /* A zombie has none. */
    if (strtol(pid, NULL, 10) <= 1 || fd_read_some(file, &line, COMMAND_MAX) <= 0)
        return;
    AUTO_STRV words = {0};
    AUTO_BUF command = {0};
    strv_split(&words, line.data, line.len, '\0');
    for (size_t i = 0; i < words.len; i++) {
        buf_add_str(&command, i ? " " : "");
        text_add_shell_word(&command, words.items[i]);
    }
    cJSON *item = json_add(list, NULL, cJSON_CreateObject());
    json_add_int(item, "pid", strtol(pid, NULL, 10));
    json_add_string(item, "command", buf_str(&command));
}

static int describe(const struct share *share, cJSON *processes, cJSON *ports, struct error *err)
{
    AUTO_FD proc = jail_open_proc(share->jail, err);
    AUTO_STRV names = {0};
    if (proc < 0 || fs_list(proc, "", &names, err) < 0)
        return -1;
    qsort(names.items, names.len, sizeof(*names.items), compare_numbers);
    /* A jail with a mark has the host's /proc. */
    uint64_t mark = strtoull(json_get_string(share->greeting, "mark") ?: "", NULL, 10);
    for (size_t i = 0; i < names.len; i++)
        if (!mark || mark_is_on(mark, (pid_t)strtol(names.items[i], NULL, 10)))
            add_process(proc, names.items[i], processes);
    const cJSON *port = NULL;
    cJSON_ArrayForEach(port, json_get(json_get(share->greeting, "policy"), "publish"))
        if (ports)
            json_add(ports, NULL, cJSON_Duplicate(port, false));
    return 0;
}

/* Returns 1, or 0 if nothing runs. */
static int list(const struct cli_args *args, cJSON *processes, cJSON *ports, struct error *err)
{
    AUTO_SHARE share = {0};
    int joined = join(args, &share, err);
    if (joined <= 0)
        return joined;
    return describe(&share, processes, ports, err) < 0 || share_close(&share, err) < 0 ? -1 : 1;
}

static void add_lines(const cJSON *processes, struct buf *out)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, processes) {
        AUTO_FREE char *command = text_printable_name(json_get_string(item, "command"));
        buf_printf(out, "%7d  %s\n", (int)json_get_int(item, "pid", 0), command);
    }
}

static int run_ps(const struct cli_args *args, struct error *err)
{
    AUTO_JSON *report = cJSON_CreateObject();
    cJSON *processes = json_add(report, "processes", cJSON_CreateArray());
    cJSON *ports = json_add(report, "publish", cJSON_CreateArray());
    int joined = list(args, processes, ports, err);
    if (joined < 0)
        return -1;
    if (cli_flag(args, "json")) {
        cli_print_json(report);
        return 0;
    }
    AUTO_BUF lines = {0};
    add_lines(processes, &lines);
    if (joined)
        printf("%7s  COMMAND\n%s", "PID", buf_str(&lines));
    else
        remark("nothing runs in box '%s'", cli_box_name(args));
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, ports)
        printf("published: %s\n", cJSON_IsString(item) ? item->valuestring : "");
    return 0;
}

static int end_processes(struct jail *jail, struct error *err)
{
    int64_t deadline = clock_deadline(GRACE_MS);
    int left = jail_terminate_processes(jail, err);
    while (left >= 0 && (left = jail_count_processes(jail, err)) > 0 && clock_left(deadline))
        poll(NULL, 0, PAUSE_MS);
    return left > 0 ? jail_end_processes(jail, err) : left;
}

/* Returns 1, or 0 if nothing runs. */
static int stop(const struct cli_args *args, struct error *err)
{
    AUTO_SHARE share = {0};
    int joined = join(args, &share, err);
    if (joined <= 0)
        return joined;
    if (end_processes(share.jail, err) < 0 || share_close(&share, err) < 0)
        return -1;
    /* Each cordon leaves now that its command has ended, and an idle MCP server makes way. */
    for (int64_t deadline = clock_deadline(LEAVING_MS); box_own(share.box, NULL) < 0;) {
        if (clock_left(deadline) && box_is_busy(share.box))
            continue;
        if (!box_is_busy(share.box))
            break;
        error_set(err, "the processes have ended, but box '%s' is still busy", box_name(share.box));
        return error_hint(err, "an agent is at work in it, or a cordon that uses it is suspended");
    }
    return 1;
}

static int run_stop(const struct cli_args *args, struct error *err)
{
    int stopped = stop(args, err);
    if (!stopped)
        remark("nothing runs in box '%s'", cli_box_name(args));
    return stopped < 0 ? -1 : 0;
}

int cli_clear_box(const struct cli_args *args, struct error *err)
{
    if (cli_flag(args, "stop"))
        return stop(args, err) < 0 ? -1 : 0;
    AUTO_JSON *processes = cJSON_CreateArray();
    if (list(args, processes, NULL, err) < 0)
        return -1;
    AUTO_BUF lines = {0};
    add_lines(processes, &lines);
    if (!lines.len)
        return 0;
    error_code(err, EBUSY, "box '%s' is busy; these processes are in the way:\n%.*s",
               cli_box_name(args), (int)lines.len - 1, lines.data);
    return error_hint(err,
                      "--stop ends them first; 'cordon fork --from SNAPSHOT NAME' leaves them");
}

const struct cli_command cli_ps = {
    .name = "ps",
    .summary = "List the processes in the box's jail, and its published ports.",
    .json = true,
    .run = run_ps,
};

const struct cli_command cli_stop = {
    .name = "stop",
    .summary = "End every process in the box's jail. What they wrote stays in the box.",
    .run = run_stop,
};
