#include "tool/detach/detach.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/wire/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { READ_SIZE = 64 << 10, LOG_MAX = 16 << 20, RUNNING = -1, TIMED_OUT = 256 };

struct job {
    int output;
    int ending; /* a pipe that brings the status */
    int to;     /* where the output goes, or -1 */
    size_t room;
};

/* The command's parent, which outlives the caller. It ends the command's process group in time. */
static void supervise(const char *line, int output, int ending, int64_t timeout_ms)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    pid_t command = fork();
    if (command == 0) {
        sigprocmask(SIG_UNBLOCK, &child, NULL);
        if (setsid() >= 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0) {
            execlp("bash", "bash", "-c", line, NULL);
            execlp("sh", "sh", "-c", line, NULL);
            perror("cannot run sh");
        }
        _exit(EXIT_CANNOT_EXECUTE);
    }
    close(output);
    struct timespec limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    bool late = command > 0 && sigtimedwait(&child, NULL, &limit) < 0 && errno == EAGAIN;
    if (late)
        kill(-command, SIGKILL);
    int status = command > 0 ? process_wait(command) : EXIT_CORDON_FAILED;
    status = late ? TIMED_OUT : status;
    _exit(fd_write_all(ending, &status, sizeof(status)) < 0);
}

static bool copy(struct job *job, size_t max)
{
    AUTO_BUF bytes = {0};
    if (fd_read_some(job->output, &bytes, max) <= 0) {
        fd_close(&job->output);
        return false;
    }
    size_t len = bytes.len < job->room ? bytes.len : job->room;
    job->room -= len;
    (void)fd_write_all(job->to, bytes.data, len);
    return true;
}

/* Returns the status once all that the command wrote has been copied, or RUNNING at the deadline.
 */
static int follow(struct job *job, int64_t deadline)
{
    struct pollfd polls[2] = {0};
    while (!polls[1].revents) {
        if (clock_left(deadline) == 0)
            return RUNNING;
        polls[0] = (struct pollfd){job->output, POLLIN};
        polls[1] = (struct pollfd){job->ending, POLLIN};
        if (poll(polls, ARRAY_LEN(polls), clock_left(deadline)) > 0 && polls[0].revents)
            copy(job, READ_SIZE);
    }
    int left = 0, status;
    if (ioctl(job->output, FIONREAD, &left) == 0 && left > 0)
        copy(job, (size_t)left);
    return read(job->ending, &status, sizeof(status)) == sizeof(status) ? status : 128 + SIGKILL;
}

static bool has_writers(const struct job *job)
{
    struct pollfd end = {job->output, POLLIN};
    return job->output >= 0 && !(poll(&end, 1, 0) > 0 && end.revents & POLLHUP);
}

static void report_timeout(int to, int64_t timeout_ms)
{
    AUTO_FREE char *limit = units_format_duration(timeout_ms);
    dprintf(to, "[timed out after %s and was killed]\n", limit);
}

/* A server that the command left behind must not die of SIGPIPE, so this reads to the end. */
static void carry_on(struct job *job, bool running, int64_t timeout_ms)
{
    int status = running ? follow(job, 0) : RUNNING;
    if (running && !job->room)
        dprintf(job->to, "\n[the rest of the output was dropped]\n");
    if (status == TIMED_OUT)
        report_timeout(job->to, timeout_ms);
    else if (running)
        dprintf(job->to, "[exit status %d]\n", status);
    while (copy(job, READ_SIZE))
        continue;
    _exit(0);
}

int detach_run(const char *line, int64_t wait_ms, int64_t timeout_ms, struct error *err)
{
    int output[2], ending[2];
    pid_t parent = -1;
    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(ending, O_CLOEXEC) < 0 || (parent = fork()) < 0)
        return error_sys(err, "cannot start the command");
    if (parent == 0)
        supervise(line, output[1], ending[1], timeout_ms);
    close(output[1]);
    close(ending[1]);
    struct job job = {output[0], ending[0], STDOUT_FILENO, SIZE_MAX};
    int status = follow(&job, clock_deadline(wait_ms));
    AUTO_FREE char *name = fs_random_name(6);
    AUTO_FREE char *log = xasprintf("%s/background-%s.log", text_env("TMPDIR") ?: "/tmp", name);
    job.to = status == RUNNING ? open(log, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    job.room = LOG_MAX;
    if (status != RUNNING)
        process_wait(parent);
    if ((status == RUNNING || has_writers(&job)) && fork() == 0)
        carry_on(&job, status == RUNNING, timeout_ms);
    if (status == RUNNING)
        dprintf(STDOUT_FILENO, "\n[still running in the background; %s" DETACHED_END "\n", log);
    if (status == TIMED_OUT)
        report_timeout(STDOUT_FILENO, timeout_ms);
    return status == RUNNING ? 0 : status == TIMED_OUT ? EXIT_TIMED_OUT : status;
}
