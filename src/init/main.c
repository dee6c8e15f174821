/* cordon-init: PID 1 of a jail. It mounts what cordon tells it to, starts and reaps commands, and
 * ends them all when the last cordon goes. It is a program of its own so that it holds nothing of
 * cordon's memory or environment. It installs no signal handler, so no signal from a command
 * reaches it. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "init/init.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For the rest of a message that a client has begun. */
enum { RECEIVE_TIMEOUT_MS = 10000 };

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
    if (listener_serve(&init->listener, source->fd, &refused) && init->clients->is_founder) {
        AUTO_BUF body = {0};
        channel_put_bytes(&body, &refused, sizeof(refused));
        client_tell_if_room(init->clients, CHANNEL_REFUSED, &body);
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
    if (channel_receive(init->listeners[0], sizeof(struct seccomp_data) * 2, clock_deadline(1),
                        &message) < 0)
        return;
    /* The broker's notices for the host come this way too. */
    if (message.type != CHANNEL_DONE && init->clients->is_founder)
        client_tell_if_room(init->clients, message.type, &message.body);
    if (!message.fd_count)
        return;
    listener_prepare(message.fds[0]);
    init->tier->listen(init, channel_take_fd(&message, 0));
}

static void serve_client(struct init *init, struct client *client, const struct pollfd polled[2])
{
    AUTO_MESSAGE request = {0};
    int64_t deadline = client->is_founder ? 0 : clock_deadline(RECEIVE_TIMEOUT_MS);
    if (polled[1].revents ||
        (polled[0].revents &&
         (channel_receive(client->channel, CHANNEL_MAX_TO_INIT, deadline, &request) < 0 ||
          !init_handle(init, client, &request))))
        client->has_left = true;
    else if (clock_left(client->deadline) == 0)
        init_kill_command(init, client);
}

/* Returns false if none stays. The last is kept, since its channel's end says that the jail has. */
static bool drop_clients(struct init *init)
{
    if (!init_count_others(init, NULL))
        return false;
    for (size_t i = 0; i < init->client_count; i++)
        if (init->clients[i].has_left)
            init_kill_client(init, &init->clients[i]);
    size_t kept = 0;
    for (size_t i = 0; i < init->client_count; i++) {
        if (init->clients[i].has_left)
            client_close(&init->clients[i]);
        else
            init->clients[kept++] = init->clients[i];
    }
    init->client_count = kept;
    return true;
}

enum { COVERS, CHILDREN, LISTENERS, DOOR, CLIENTS };

/* Two entries for each client follow the fixed ones, and then one for each source. */
static struct pollfd *wait_for_events(const struct init *init)
{
    size_t count = CLIENTS;
    AUTO_FREE struct pollfd *polled =
        xcalloc(CLIENTS + 2 * init->client_count + init->source_count, sizeof(*polled));
    polled[COVERS].fd = init->cover_socket;
    polled[CHILDREN].fd = init->signals;
    polled[LISTENERS].fd = init->listeners[0];
    polled[DOOR].fd = init->is_door_held ? -1 : init->door;
    int64_t deadline = 0;
    for (size_t i = 0; i < init->client_count; i++) {
        const struct client *client = &init->clients[i];
        polled[count++].fd = client->channel;
        polled[count++].fd = client->process;
        if (client->deadline && (!deadline || client->deadline < deadline))
            deadline = client->deadline;
    }
    for (size_t i = 0; i < init->source_count; i++)
        polled[count++].fd = init->sources[i].fd;
    for (size_t i = 0; i < count; i++)
        polled[i].events = POLLIN;
    return TEMP_FAILURE_RETRY(poll(polled, count, clock_left(deadline))) < 0 ? NULL : TAKE(polled);
}

/* Waits for something to happen and deals with it. Returns false when the jail is to end. */
static bool serve(struct init *init)
{
    AUTO_FREE struct pollfd *polled = wait_for_events(init);
    if (!polled)
        return false;
    /* A cover that was sent before a command holds for it. */
    if (polled[COVERS].revents)
        return init_take_cover(init);
    serve_sources(init, polled + CLIENTS + 2 * init->client_count);
    if (polled[LISTENERS].revents)
        take_listener(init);
    struct signalfd_siginfo info;
    if (polled[CHILDREN].revents && read(init->signals, &info, sizeof(info)) > 0) {
        if (info.ssi_signo != SIGCHLD)
            return false;
        init_reap(init, false);
    }
    for (size_t i = 0; i < init->client_count; i++)
        serve_client(init, &init->clients[i], polled + CLIENTS + 2 * i);
    if (!drop_clients(init))
        return false;
    bool knocks = polled[DOOR].revents && !init->is_door_held;
    int joining = knocks ? accept4(init->door, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (joining >= 0) {
        *PUSH(init->clients, init->client_count) = CLIENT_ON(joining);
        init->join_count++;
    }
    return true;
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
    struct stat channel;
    if (fstat(CHANNEL_INIT_FD, &channel) < 0 || !S_ISSOCK(channel.st_mode)) {
        fputs("cordon-init is a part of cordon, and not for running by hand\n", stderr);
        return EXIT_USAGE;
    }
    struct init init = {
        .listener = {.filter = &init.setup.filter, .turn = PTHREAD_MUTEX_INITIALIZER},
        .cover_socket = -1,
        .door = -1,
        .greeting = -1,
    };
    *PUSH(init.clients, init.client_count) = CLIENT_ON(CHANNEL_INIT_FD);
    init.clients->is_founder = true;
    umask(0);
    /* Not being dumpable closes init's entries in /proc to commands, and a child's until its exec.
     */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || drop_streams() < 0 ||
        (init.signals = reset_signals()) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, init.listeners) < 0)
        return EXIT_CORDON_FAILED;
    /* A dead file server can hold init in a mount, where it would not see cordon go. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (serve(&init))
        continue;
    if (!init.tier)
        _exit(EXIT_SUCCESS);
    init_close_door(&init);
    /* The kernel would end them too, but only after it had closed the box's lock. */
    init_end_processes(&init);
    if (init.tier->end)
        init.tier->end(&init);
    /* Before the channels, so that the last client finds the box free. */
    fd_close(&init.setup.lock);
    _exit(EXIT_SUCCESS);
}
