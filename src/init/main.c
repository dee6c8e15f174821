/* cordon-init: PID 1 of a jail. It mounts what cordon tells it to, starts and reaps commands, and
 * ends them all when cordon goes. It is a program of its own so that it holds nothing of cordon's
 * memory or environment. It installs no signal handler, so no signal from a command reaches it. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "init/init.h"
#include "init/procs.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void init_tell(enum channel_type type, const struct buf *body, int fd)
{
    channel_send(CHANNEL_INIT_FD, type, body, &fd, fd >= 0, 0);
}

void init_tell_exit(const struct init *init, int status, const struct rusage *usage)
{
    AUTO_BUF body = {0};
    channel_put_number(&body, (uint64_t)status);
    channel_put_number(&body, procs_any() || listener_is_busy(&init->listener));
    channel_put_bytes(&body, usage, sizeof(*usage));
    init_tell(CHANNEL_EXITED, &body, -1);
}

/* A command can make this happen as often as it likes, and init must never wait for the host. */
static void tell_if_room(enum channel_type type, const struct buf *body)
{
    if (poll(&(struct pollfd){.fd = CHANNEL_INIT_FD, .events = POLLOUT}, 1, 0) > 0)
        init_tell(type, body, -1);
}

void init_reap(struct init *init, bool until_none)
{
    struct rusage usage = {0};
    int ended = -1;
    for (;;) {
        struct rusage used;
        int status;
        pid_t pid = wait4(-1, &status, __WALL | (until_none ? 0 : WNOHANG | WUNTRACED), &used);
        if (pid <= 0)
            break;
        if (pid != init->command.pid)
            continue;
        if (!WIFSTOPPED(status)) {
            ended = status;
            usage = used;
            fd_close(&init->command.mark);
            init->command = (struct init_command){.mark = -1};
        } else if (!init->paused) {
            tell_if_room(CHANNEL_STOPPED, NULL);
        }
    }
    if (ended >= 0)
        init_tell_exit(init, ended, &usage);
}

void init_kill_command(struct init *init)
{
    if (!init->command.pid)
        return;
    init->command.deadline = 0;
    if (init->command.mark >= 0) {
        procs_kill_marked(init->command.mark);
        kill(init->command.pid, SIGKILL);
    } else {
        init_end_processes(init);
    }
}

int init_end_processes(struct init *init)
{
    init_reap(init, false);
    int count = procs_count();
    /* No fork can slip past this: the kernel holds the list of processes meanwhile. */
    kill(-1, SIGKILL);
    listener_settle(&init->listener);
    init_reap(init, true);
    return count;
}

void init_add_source(struct init *init, struct init_source source)
{
    init->sources = xreallocarray(init->sources, init->source_count + 1, sizeof(source));
    init->sources[init->source_count++] = source;
}

/* Returns false once the source is spent. */
static bool serve_source(struct init *init, const struct init_source *source, short events)
{
    if (!(events & POLLIN))
        return false;
    if (source->kind == INIT_DRAIN) {
        AUTO_BUF dropped = {0};
        return fd_read_some(source->fd, &dropped, 64 << 10) != 0;
    }
    struct seccomp_data refused;
    if (listener_serve(&init->listener, source->fd, &refused)) {
        AUTO_BUF body = {0};
        channel_put_bytes(&body, &refused, sizeof(refused));
        tell_if_room(CHANNEL_REFUSED, &body);
    }
    return true;
}

static void serve_sources(struct init *init, const struct pollfd *polled)
{
    size_t kept = 0;
    for (size_t i = 0; i < init->source_count; i++) {
        if (!polled[i].revents || serve_source(init, &init->sources[i], polled[i].revents))
            init->sources[kept++] = init->sources[i];
        else
            close(init->sources[i].fd);
    }
    init->source_count = kept;
}

static void take_listener(struct init *init)
{
    AUTO_MESSAGE message = {0};
    if (channel_receive(init->listeners, 0, clock_deadline(1), &message) < 0 || !message.fd_count)
        return;
    listener_prepare(message.fds[0]);
    init_add_source(init, (struct init_source){channel_take_fd(&message, 0), INIT_LISTENER});
}

/* Waits for something to happen and deals with it. Returns false when the jail is to end. */
static bool serve(struct init *init, int children)
{
    enum { REQUEST, HOST, COVERS, CHILDREN, LISTENERS, SOURCES };
    AUTO_FREE struct pollfd *polled = xcalloc(SOURCES + init->source_count, sizeof(*polled));
    polled[REQUEST].fd = CHANNEL_INIT_FD;
    polled[HOST].fd = init->setup.host;
    polled[COVERS].fd = init->cover_socket;
    polled[CHILDREN].fd = children;
    polled[LISTENERS].fd = init->listeners;
    for (size_t i = 0; i < SOURCES + init->source_count; i++) {
        polled[i].events = POLLIN;
        if (i >= SOURCES)
            polled[i].fd = init->sources[i - SOURCES].fd;
    }
    if (poll(polled, SOURCES + init->source_count, clock_left(init->command.deadline)) < 0)
        return errno == EINTR;
    if (polled[HOST].revents)
        return false;
    /* A cover that was sent before a command holds for it. */
    if (polled[COVERS].revents)
        return init_take_cover(init);
    serve_sources(init, polled + SOURCES);
    if (polled[LISTENERS].revents)
        take_listener(init);
    struct signalfd_siginfo info;
    if (polled[CHILDREN].revents && read(children, &info, sizeof(info)) > 0)
        init_reap(init, false);
    if (clock_left(init->command.deadline) == 0)
        init_kill_command(init);
    if (!polled[REQUEST].revents)
        return true;
    AUTO_MESSAGE request = {0};
    return channel_receive(CHANNEL_INIT_FD, CHANNEL_MAX_TO_INIT, 0, &request) == 0 &&
           init_handle(init, &request);
}

/* Returns a descriptor that is readable when a child has changed state. */
static int reset_signals(void)
{
    /* The C library refuses to touch the signals that it keeps for itself, and its posix_spawn()
     * leaves them ignored. All zeros is the default action in the kernel's layout too. */
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, &(struct sigaction){0}, NULL, NSIG / 8);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &children, NULL);
    return signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Whoever reads cordon's output waits for every copy of the descriptor to close. */
static int drop_streams(void)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    if (!getenv("ASAN_OPTIONS"))
        close(STDERR_FILENO);
    return fd_fill_standard();
}

int main(void)
{
    if (getpid() != 1) {
        fputs("cordon-init is a part of cordon, and not for running by hand\n", stderr);
        return EXIT_USAGE;
    }
    struct init init = {
        .setup.host = -1,
        .spawn = {.setup = &init.setup, .umask = umask(0), .terminal = -1},
        .listener = {.filter = &init.setup.filter, .turn = PTHREAD_MUTEX_INITIALIZER},
        .command.mark = -1,
        .cover_socket = -1,
        .pty = -1,
    };
    int ends[2];
    int children = -1;
    /* Not being dumpable closes init's entries in /proc to commands, and a child's until its exec.
     */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || drop_streams() < 0 || (children = reset_signals()) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return EXIT_CORDON_FAILED;
    /* A dead file server can hold init in a mount, where it would not see cordon go. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    init.listeners = ends[0];
    init.spawn.listeners = ends[1];
    while (serve(&init, children))
        continue;
    /* The kernel would end them too, but only after it had closed the box's lock. */
    init_end_processes(&init);
    _exit(EXIT_SUCCESS);
}
