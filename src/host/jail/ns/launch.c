#include "host/jail/ns/launch.h"

#include "common/base/fd.h"
#include "common/base/install.h"
#include "common/base/mounts.h"
#include "common/base/process.h"
#include "common/wire/channel.h"
#include "common/wire/helper.h"
#include "common/wire/mark.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INIT_PROGRAM "cordon-init"

enum { CHILD_STACK = 64 << 10, TIDY_UP_MS = 30000 };

/* What init needs to mount, to bring up loopback, to look into commands and to limit them. */
static const int init_capabilities[] = {
    CAP_SYS_ADMIN, CAP_SYS_CHROOT, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER,
    CAP_FSETID,    CAP_CHOWN,      CAP_MKNOD,        CAP_SETFCAP,         CAP_NET_ADMIN,
    CAP_KILL,      CAP_SYS_PTRACE, CAP_SETPCAP,
};

/* The child is a copy of a process that may have threads, so all it uses is made beforehand. */
struct child {
    char *program;
    uid_t user;
    gid_t group;
    char *const *env;
    int channel;
    int report;
    bool as_root;
};

/* These take milliseconds, in which cordon goes on. Each command makes its own cgroup namespace. */
static int make_namespaces(struct child *child)
{
    (void)child;
    return unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS);
}

static int map_ids(struct child *child)
{
    /* The files of a process that cannot be dumped belong to root. */
    prctl(PR_SET_DUMPABLE, 1);
    return (child->as_root ? process_map_ids_to_root : process_map_ids)(child->user, child->group);
}

/* Only ambient capabilities outlast an exec by someone other than root. libcap would allocate. */
static int keep_capabilities(struct child *child)
{
    (void)child;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(init_capabilities); i++)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, init_capabilities[i], 0, 0) < 0)
            return -1;
    return 0;
}

/* A command whose interpreter is /proc/self/exe gets hold of init's program file, through the mount
 * that init was started from. So that mount is read-only. */
static int shield_program(struct child *child)
{
    if (mount(child->program, child->program, NULL, MS_BIND, NULL) < 0)
        return -1;
    return mounts_restrict(child->program, MS_RDONLY);
}

static int run_program(struct child *child)
{
    if (child->report <= CHANNEL_INIT_FD)
        child->report = fcntl(child->report, F_DUPFD_CLOEXEC, CHANNEL_INIT_FD + 1);
    if (dup2(child->channel, CHANNEL_INIT_FD) < 0 || fcntl(CHANNEL_INIT_FD, F_SETFD, 0) < 0)
        return -1;
    fd_close_from(CHANNEL_INIT_FD + 1, &child->report, 1);
    return execve(child->program, (char *[]){(char[]){INIT_PROGRAM}, NULL}, child->env);
}

static const struct {
    int (*take)(struct child *child);
    enum diagnose_step step;
    const char *failure;
} steps[] = {
    {make_namespaces, DIAGNOSE_NAMESPACES, "cannot make the jail's namespaces"},
    {map_ids, DIAGNOSE_ID_MAP, "cannot map your user into the jail"},
    {keep_capabilities, DIAGNOSE_ID_MAP, "cannot keep capabilities for the jail's init"},
    {shield_program, DIAGNOSE_MOUNT, "cannot mount in the jail's namespace"},
    {run_program, DIAGNOSE_OTHER, "cannot run " INIT_PROGRAM},
};

struct failure {
    unsigned step;
    int code;
};

static int run_child(void *argument)
{
    struct child *child = argument;
    /* Out of the user's session, where signals from the terminal and /dev/tty would reach it. */
    setsid();
    fd_write_all(child->report, "", 1);
    unsigned step = 0;
    while (steps[step].take(child) == 0)
        step++;
    fd_write_all(child->report, &(struct failure){step, errno}, sizeof(struct failure));
    return EXIT_CORDON_FAILED;
}

/* The pipe ends unused if the exec succeeds. */
int launch_await(struct launch *launch, enum diagnose_step *step, struct error *err)
{
    AUTO_FD report = fd_take(&launch->report);
    struct failure failure;
    if (TEMP_FAILURE_RETRY(read(report, &failure, sizeof(failure))) != sizeof(failure) ||
        failure.step >= ARRAY_LEN(steps))
        return 0;
    *step = steps[failure.step].step;
    errno = failure.code;
    return error_sys(err, "%s", steps[failure.step].failure);
}

int launch_start(bool as_root, struct launch *out, struct error *err)
{
    AUTO_FREE char *program = install_program(INIT_PROGRAM);
    if (access(program, X_OK) < 0) {
        error_sys(err, "cannot run %s", program);
        return error_hint(err, "this program comes with cordon; install cordon again");
    }
    AUTO_STRV env = {0};
    helper_environment(NULL, &env);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot make a channel to the jail");
    AUTO_FD channel = ends[0];
    AUTO_FD their_channel = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a channel to the jail");
    AUTO_FD report = ends[0];
    AUTO_FD their_report = ends[1];

    char *no_env[] = {NULL};
    struct child child = {program,       geteuid(),    getegid(), env.len ? env.items : no_env,
                          their_channel, their_report, as_root};
    /* Starting in the middle suits a stack that grows either way. */
    _Alignas(64) char stack[CHILD_STACK];
    pid_t pid =
        clone(run_child, stack + CHILD_STACK / 2, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, &child);
    if (pid < 0)
        fd_write_all(their_report, &(struct failure){0, errno}, sizeof(struct failure));
    fd_close(&their_report);
    /* A new process often queues behind its parent, whereas one that is woken gets an idle CPU. */
    if (pid > 0)
        TEMP_FAILURE_RETRY(read(report, &(char){0}, 1));
    *out = (struct launch){pid < 0 ? 0 : pid, fd_take(&channel), fd_take(&report)};
    return 0;
}

int launch_start_plain(uint64_t mark, struct launch *out, struct error *err)
{
    pid_t pid = 0;
    int channel = helper_start(&(struct helper){INIT_PROGRAM, getpid()}, &pid, err);
    if (channel < 0)
        return -1;
    *out = (struct launch){pid, channel, -1, mark};
    return 0;
}

/* Without a PID namespace, it is init that must end the others. */
void launch_kill(const struct launch *launch)
{
    if (launch->pid)
        kill(launch->pid, launch->mark ? SIGTERM : SIGKILL);
}

static void await_plain(const struct launch *launch)
{
    AUTO_FD init = (int)syscall(SYS_pidfd_open, launch->pid, 0);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){init, POLLIN, 0}, 1, TIDY_UP_MS)) <= 0)
        kill(launch->pid, SIGKILL);
    if (process_wait(launch->pid) != EXIT_SUCCESS)
        mark_kill_all(launch->mark);
}

void launch_end(struct launch *launch)
{
    launch_kill(launch);
    if (launch->pid && launch->mark)
        await_plain(launch);
    else if (launch->pid)
        process_wait(launch->pid);
    fd_close(&launch->channel);
    fd_close(&launch->report);
    *launch = LAUNCH_NONE;
}
