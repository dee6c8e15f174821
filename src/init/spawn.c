#include "init/spawn.h"

#include "common/base/fd.h"
#include "init/limits.h"
#include "init/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

int spawn_prepare(struct error *err)
{
    /* Without the first pair, root would be given every capability again at each exec. */
    int bits = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_CAP_AMBIENT_RAISE |
               SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED;
    if (prctl(PR_SET_SECUREBITS, bits) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        cap_reset_ambient() < 0)
        return error_sys(err, "cannot drop capabilities");
    /* The kernel may know more of them than libcap does. */
    cap_value_t capability = 0;
    while (cap_drop_bound(capability) == 0)
        capability++;
    return errno == EINVAL ? 0 : error_sys(err, "cannot drop capabilities");
}

int spawn_report(int report, int status, enum diagnose_step step, const char *format, ...)
{
    struct setup_failure failure = {(uint8_t)status, (uint8_t)step, (uint16_t)errno};
    va_list args;
    va_start(args, format);
    AUTO_FREE char *reason = xvasprintf(format, args);
    va_end(args);
    AUTO_BUF record = {0};
    buf_add(&record, &failure, sizeof(failure));
    buf_add_str(&record, reason);
    /* No more than this is sure to fit in a pipe that is not read until later. */
    fd_write_all(report, record.data, record.len < PIPE_BUF ? record.len : PIPE_BUF);
    return status;
}

struct child {
    const struct spawn_context *context;
    const struct setup_command *command;
};

/* The child is in the commands' cgroup by now, which so becomes the root of its view. */
static int take_cgroup_namespace(const struct child *child)
{
    return child->context->confine ? 0 : unshare(CLONE_NEWCGROUP);
}

static int take_domain(const struct child *child)
{
    return child->context->confine ? child->context->confine(child->context) : 0;
}

static int take_limits(const struct child *child)
{
    return limits_apply(&child->context->setup->limits);
}

/* A job stays in init's session: with no parent there, the kernel would not let Ctrl-Z stop it. */
static int take_session(const struct child *child)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    int flags = child->command->flags;
    int terminal = child->context->terminal;
    bool is_job = flags & SETUP_JOB;
    if ((is_job ? setpgid(0, 0) : setsid()) < 0 ||
        (flags & SETUP_TERMINAL &&
         (is_job ? tcsetpgrp(terminal, getpid()) : ioctl(terminal, TIOCSCTTY, 0)) < 0))
        return -1;
    sigemptyset(&signals);
    return sigprocmask(SIG_SETMASK, &signals, NULL);
}

/* What is closed only by the exec could still be named on the way there, as /proc/self/fd/N. */
static int take_streams(const struct child *child)
{
    for (int fd = 0; fd < 3; fd++) {
        int given = child->command->streams[fd];
        AUTO_FD null = given < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
        if (dup2(given < 0 ? null : given, fd) < 0)
            return -1;
    }
    fd_close_from(3, (int[]){child->command->report, child->context->listeners}, 2);
    return 0;
}

int spawn_drop_capabilities(void)
{
    cap_t none = cap_init();
    int result = none ? cap_set_proc(none) : -1;
    cap_free(none);
    return result;
}

static int drop_capabilities(const struct child *child)
{
    (void)child;
    return spawn_drop_capabilities();
}

static int take_filter(const struct child *child)
{
    const struct filter *filter = &child->context->setup->filter;
    const struct buf *rules = child->context->rules;
    int notify = rules ? 0 : FILTER_NOTIFY_RENAMES;
    if (child->command->flags & SETUP_LOG_REFUSED)
        notify |= FILTER_NOTIFY_REFUSALS;
    int listener = -1;
    if (filter_install(filter, rules, notify, &listener) == 0)
        return channel_send(child->context->listeners, CHANNEL_DONE, NULL, &listener, 1, 0);
    /* An outer sandbox holds the one listener that a process can have. */
    if (errno == EBUSY && notify == FILTER_NOTIFY_RENAMES)
        return filter_install(filter, NULL, 0, &listener);
    return -1;
}

static const struct {
    int (*take)(const struct child *child);
    const char *failure;
    enum diagnose_step step;
} steps[] = {
    {take_cgroup_namespace, "cannot make a cgroup namespace", DIAGNOSE_NAMESPACES},
    {take_domain, "cannot enter a Landlock domain"},
    {take_limits, "cannot apply the limits"},
    {take_session, "cannot start a session"},
    {take_streams, "cannot set up the standard streams"},
    {drop_capabilities, "cannot drop capabilities"},
    {take_filter, "cannot install the seccomp filter", DIAGNOSE_FILTER},
};

static int report_failed_exec(const struct setup_command *command)
{
    const char *name = command->argv.items[0];
    int code = errno;
    bool is_path = strchr(name, '/');
    struct stat st;
    bool exists = is_path && stat(name, &st) == 0;
    if (exists && S_ISDIR(st.st_mode))
        code = EISDIR;
    const char *cause = strerror(code);
    if (code == ENOENT)
        cause = exists    ? "its interpreter is not in the jail"
                : is_path ? "no such file in the jail"
                          : "command not found in the jail";
    int status = code == ENOENT || code == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    return spawn_report(command->report, status, DIAGNOSE_OTHER, "cannot run %s: %s", name, cause);
}

static int run_child(const struct child *child)
{
    const struct setup_command *command = child->command;
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        if (steps[i].take(child) < 0)
            return spawn_report(command->report, EXIT_CORDON_FAILED, steps[i].step, "%s: %s",
                                steps[i].failure, strerror(errno));
    if (chdir(command->cwd) < 0)
        return spawn_report(command->report, EXIT_CORDON_FAILED, DIAGNOSE_OTHER,
                            "cannot enter %s in the jail: %s", command->cwd, strerror(errno));
    umask(command->umask);
    char *no_env[] = {NULL};
    environ = command->env.len ? command->env.items : no_env;
    execvp(command->argv.items[0], command->argv.items);
    return report_failed_exec(command);
}

pid_t spawn_command(const struct spawn_context *context, const struct setup_command *command)
{
    pid_t pid = limits_fork(&context->setup->limits);
    if (pid == 0)
        _exit(run_child(&(struct child){context, command}));
    return pid;
}
