#include "common/base/process.h"

#include "common/base/clock.h"
#include "common/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t process_fork_apart(void)
{
    sigset_t all, old;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old);
    pid_t pid = fork();
    if (pid == 0) {
        setsid();
        while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
            continue;
    }
    sigprocmask(SIG_SETMASK, &old, NULL);
    return pid;
}

int process_wait(pid_t pid)
{
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -1;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* A file rather than a pipe, so that feeding the child can neither block nor raise SIGPIPE. */
static int input_file(const struct buf *input)
{
    AUTO_FD fd = memfd_create("input", MFD_CLOEXEC);
    if (fd < 0 || (input && fd_write_all(fd, input->data, input->len) < 0) ||
        lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return fd_take(&fd);
}

static int open_pipe(int *reader, int *writer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *reader = ends[0];
    *writer = ends[1];
    return 0;
}

static int spawn(const struct process_call *call, const int stdio[3], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, stdio[i], i);
    if (call->cwd)
        posix_spawn_file_actions_addchdir_np(&actions, call->cwd);
    int code = posix_spawnp(pid, call->argv[0], &actions, &attributes, (char *const *)call->argv,
                            call->env ? (char *const *)call->env : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = code;
    return code ? -1 : 0;
}

/* Returns once both pipes have ended and the child has exited. */
static int collect(const struct process_call *call, int output, int errors, pid_t pid, int pidfd)
{
    struct pollfd waits[] = {{output, POLLIN, 0},
                             {errors, POLLIN, 0},
                             {pidfd, POLLIN, 0},
                             {call->cancel_fd ?: -1, POLLIN, 0}};
    AUTO_BUF dropped = {0};
    struct buf *sinks[] = {call->output ? call->output : &dropped,
                           call->errors ? call->errors : &dropped};
    int64_t deadline = clock_deadline(call->timeout_ms);
    while (waits[0].fd >= 0 || waits[1].fd >= 0 || waits[2].fd >= 0) {
        int left = clock_left(deadline);
        if (left == 0) {
            errno = ETIMEDOUT;
            return -1;
        }
        if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), left)) < 0)
            return -1;
        if (waits[2].revents)
            waits[2].fd = -1;
        if (waits[3].revents) {
            kill(pid, SIGTERM);
            waits[3].fd = -1;
        }
        for (size_t i = 0; i < ARRAY_LEN(sinks); i++) {
            if (waits[i].revents && fd_read_some(waits[i].fd, sinks[i], 65536) <= 0)
                waits[i].fd = -1;
            buf_truncate(&dropped, 0);
            if (call->max_output && sinks[i]->len > call->max_output) {
                errno = EFBIG;
                return -1;
            }
        }
        if (call->progress)
            call->progress(call->context);
    }
    return 0;
}

int process_run(const struct process_call *call, struct error *err)
{
    AUTO_FD input = input_file(call->input);
    AUTO_FD output = -1;
    AUTO_FD errors = -1;
    AUTO_FD child_output = -1;
    AUTO_FD child_errors = -1;
    pid_t pid = 0;
    if (input < 0 || open_pipe(&output, &child_output) < 0 ||
        open_pipe(&errors, &child_errors) < 0 ||
        spawn(call, (int[]){input, child_output, child_errors}, &pid) < 0)
        return error_sys(err, "cannot run %s", call->argv[0]);
    fd_close(&child_output);
    fd_close(&child_errors);
    AUTO_FD pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (collect(call, output, errors, pid, pidfd) < 0) {
        error_sys(err, "stopped %s", call->argv[0]);
        kill(pid, SIGKILL);
        process_wait(pid);
        return -1;
    }
    int status = process_wait(pid);
    return status < 0 ? error_sys(err, "cannot wait for %s", call->argv[0]) : status;
}

static int write_setting(const char *path, const char *text)
{
    AUTO_FD fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

static int map_id(const char *path, unsigned id, bool to_root)
{
    char line[sizeof("4294967295 4294967295 1")];
    snprintf(line, sizeof(line), "%u %u 1", to_root ? 0 : id, id);
    return write_setting(path, line);
}

static int map_ids(uid_t user, gid_t group, bool to_root)
{
    if (write_setting("/proc/self/setgroups", "deny") < 0 ||
        map_id("/proc/self/uid_map", user, to_root) < 0)
        return -1;
    return map_id("/proc/self/gid_map", group, to_root);
}

int process_map_ids(uid_t user, gid_t group)
{
    return map_ids(user, group, false);
}

int process_map_ids_to_root(uid_t user, gid_t group)
{
    return map_ids(user, group, true);
}
