#include "tool/services/services.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/wire/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LOG_MAX = 16 << 20,
    TAIL_BYTES = 1200,
    POLL_MS = 10,
    LONGEST_PAUSE_MS = 250,
    SETTLE_MS = 500, /* enough to see a command that fails at once */
};

/* Number 0 is for the readiness command that is being tried. */
static int open_log(int number, int flags)
{
    AUTO_FREE char *folder = tool_path(SANDBOX_SERVICES);
    AUTO_FREE char *path = xasprintf("%s/%d.log", folder, number);
    return open(path, flags | O_CLOEXEC, 0600);
}

static void add_tail(int number, struct buf *out)
{
    AUTO_FD log = open_log(number, O_RDONLY);
    AUTO_BUF text = {0};
    bool cut = lseek(log, -TAIL_BYTES, SEEK_END) > 0;
    fd_read_some(log, &text, TAIL_BYTES);
    const char *newline = cut ? strchr(buf_str(&text), '\n') : NULL;
    if (newline && newline[1])
        buf_consume(&text, (size_t)(newline + 1 - text.data));
    buf_add(out, buf_str(&text), text.len);
    if (text.len && text.data[text.len - 1] != '\n')
        buf_add_char(out, '\n');
}

static void add_command(struct buf *out, const char *before, const char *command)
{
    enum { SHOWN = 200 };
    size_t len = text_utf8_cut(command, strcspn(command, "\n"), SHOWN);
    buf_printf(out, "%s `%.*s%s`", before, (int)len, command, command[len] ? " ..." : "");
}

static pid_t spawn(const char *command, int log)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGXFSZ, SIG_DFL);
    if (setsid() >= 0 && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0) {
        execlp("bash", "bash", "-c", command, (char *)NULL);
        execlp("sh", "sh", "-c", command, (char *)NULL);
    }
    _exit(EXIT_CANNOT_EXECUTE);
}

/* As a subreaper it also outlasts a daemon. It holds `lock` for as long as the service lives. */
static void supervise(const char *command, int log, int lock)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int nothing = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    fd_close_from(STDERR_FILENO + 1, (int[]){log, lock}, 2);
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t first = spawn(command, log), ended;
    int status = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) >= 0 && !(ended == first && status)) {
        if (lseek(log, 0, SEEK_END) > LOG_MAX && ftruncate(log, 0) < 0)
            break;
        if (!ended)
            sigtimedwait(&children, NULL, &(struct timespec){.tv_sec = 1});
    }
    if (WIFSIGNALED(status))
        dprintf(log, "[killed by signal %d]\n", WTERMSIG(status));
    else
        dprintf(log, "[exit status %d]\n", WEXITSTATUS(status));
    _exit(0);
}

static int start_one(int number, const char *command, struct error *err)
{
    AUTO_FD log = open_log(number, O_WRONLY | O_CREAT | O_APPEND);
    /* A description of its own, which the service does not inherit. */
    AUTO_FD lock = open_log(number, O_RDONLY);
    pid_t supervisor = log < 0 || flock(lock, LOCK_EX) < 0 ? -1 : fork();
    if (supervisor == 0)
        supervise(command, log, lock);
    return supervisor < 0 ? error_sys(err, "cannot start a service") : 0;
}

static bool find_ended(const cJSON *request, struct buf *out)
{
    int number = 0;
    for (const cJSON *item = json_first(request, "service"); item; item = item->next) {
        AUTO_FD log = open_log(++number, O_RDONLY);
        if (log < 0 || flock(log, LOCK_SH | LOCK_NB) < 0)
            continue;
        add_command(out, "the service", item->valuestring);
        buf_add_str(out, " has ended\n");
        add_tail(number, out);
        return true;
    }
    return false;
}

/* Waits until the deadline, or until `child` has ended if there is one. Returns its status, or -1.
 * A service that ends meanwhile is described in `out`. */
static int watch(const cJSON *request, pid_t child, int64_t deadline, struct buf *out)
{
    int status;
    while (!find_ended(request, out) && clock_left(deadline)) {
        if (child > 0 && waitpid(child, &status, WNOHANG) == child)
            return status;
        poll(NULL, 0, POLL_MS);
    }
    if (child > 0)
        kill(-child, SIGKILL);
    return -1;
}

static int await(const cJSON *request, const char *command, int64_t deadline, struct buf *out)
{
    AUTO_BUF said = {0};
    for (int64_t pause = POLL_MS; !out->len && clock_left(deadline); pause += pause / 2) {
        AUTO_FD log = open_log(0, O_WRONLY | O_CREAT | O_TRUNC);
        int status = watch(request, spawn(command, log), deadline, out);
        if (status == 0)
            return 0;
        /* The last try may have been cut short before it said anything. */
        if (status > 0 || !said.len) {
            buf_truncate(&said, 0);
            add_tail(0, &said);
        }
        pause = pause < LONGEST_PAUSE_MS ? pause : LONGEST_PAUSE_MS;
        if (status > 0)
            watch(request, 0, clock_deadline(pause), out);
    }
    if (out->len)
        return 1;
    AUTO_FREE char *limit = units_format_duration(json_get_int(request, "timeout_ms", 0));
    add_command(out, "the services were never ready:", command);
    buf_printf(out, " did not succeed in %s\n", limit);
    for (int i = 1; i <= cJSON_GetArraySize(json_get(request, "service")); i++)
        add_tail(i, out);
    buf_add_str(out, buf_str(&said));
    return 1;
}

int services_keep_up(const struct files_context *context, const struct buf *input, struct buf *out,
                     struct error *err)
{
    (void)context;
    AUTO_JSON *request = NULL;
    if (json_parse(buf_str(input), input->len, 0, &request, err) < 0)
        return -1;
    int64_t deadline = clock_deadline(json_get_int(request, "timeout_ms", 0));
    AUTO_FREE char *folder = tool_path(SANDBOX_SERVICES);
    if (mkdir(folder, 0700) < 0)
        return errno == EEXIST ? find_ended(request, out)
                               : error_sys(err, "cannot make " SANDBOX_SERVICES);
    int number = 0;
    for (const cJSON *item = json_first(request, "service"); item; item = item->next)
        if (start_one(++number, item->valuestring, err) < 0)
            return -1;
    const cJSON *ready = json_first(request, "ready");
    if (!ready)
        watch(request, 0, clock_deadline(SETTLE_MS), out);
    for (; ready; ready = ready->next)
        if (await(request, ready->valuestring, deadline, out))
            return 1;
    return out->len || find_ended(request, out);
}
