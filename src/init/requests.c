/* All that a client can ask of init, in one table. */
#include "common/base/fd.h"
#include "init/init.h"
#include "init/procs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

struct outcome {
    uint64_t number;
    int fd; /* sent along, then closed */
    enum diagnose_step step;
};

int init_malformed(struct error *err)
{
    return error_code(err, EBADMSG, "cordon-init does not belong to this version of cordon");
}

static int handle_mount(struct init *init, struct client *client, struct channel_message *request,
                        struct outcome *out, struct error *err)
{
    (void)client;
    init->is_mounted = init->tier->mount(init, request, &out->step, err) == 0;
    return init->is_mounted ? 0 : -1;
}

static int handle_setup(struct init *init, struct client *client, struct channel_message *request,
                        struct outcome *out, struct error *err)
{
    setup_get(request, &init->setup);
    if (request->broken)
        return init_malformed(err);
    client->process = fd_take(&init->setup.host);
    /* Anywhere else, a signal to all of a jail's processes would reach the user's. */
    if (!init->setup.plan.root && getpid() != 1)
        return init_malformed(err);
    init->tier = init->setup.plan.root ? &init_landlock : &init_namespaces;
    if (init->tier->set_up(init, request, &out->step, err) < 0)
        return -1;
    init->is_mounted = init->root.entered;
    /* From here on, init ends the commands in order when cordon goes. */
    prctl(PR_SET_PDEATHSIG, 0);
    return 0;
}

static int handle_unmount(struct init *init, struct client *client, struct channel_message *request,
                          struct outcome *out, struct error *err)
{
    (void)request, (void)out;
    init_reap(init, false);
    if (procs_any() || init_count_others(init, client))
        return error_code(err, EBUSY, "cannot unmount the box: its jail is in use");
    init->is_door_held = true;
    init->is_mounted = false;
    return init->tier->unmount(init, err);
}

static int handle_count(struct init *init, struct client *client, struct channel_message *request,
                        struct outcome *out, struct error *err)
{
    (void)client, (void)request, (void)err;
    init_reap(init, false);
    out->number = (uint64_t)init->tier->count(init);
    return 0;
}

static int handle_end(struct init *init, struct client *client, struct channel_message *request,
                      struct outcome *out, struct error *err)
{
    (void)client, (void)request, (void)err;
    out->number = (uint64_t)init_end_processes(init);
    return 0;
}

static int handle_others(struct init *init, struct client *client, struct channel_message *request,
                         struct outcome *out, struct error *err)
{
    (void)err;
    out->number =
        channel_get_number(request, 1) ? init->join_count : init_count_others(init, client);
    return 0;
}

static int handle_volume(struct init *init, struct client *client, struct channel_message *request,
                         struct outcome *out, struct error *err)
{
    (void)client;
    AUTO_FREE char *target = channel_get_string(request);
    bool renew = channel_get_number(request, 1);
    if (!channel_is_whole(request) || !target)
        return init_malformed(err);
    if (!init->is_mounted || !init->tier->open_volume)
        return error_set(err, "cannot open %s in the jail: it is not mounted", target);
    out->fd = init->tier->open_volume(init, target, renew);
    return out->fd < 0 ? error_sys(err, "cannot open %s in the jail", target) : 0;
}

static int handle_show(struct init *init, struct client *client, struct channel_message *request,
                       struct outcome *out, struct error *err)
{
    (void)client, (void)out;
    AUTO_STRV targets = {0};
    AUTO_STRV sources = {0};
    channel_get_list(request, &targets);
    channel_get_list(request, &sources);
    if (!channel_is_whole(request) || targets.len != sources.len)
        return init_malformed(err);
    if (!init->is_mounted || !init->tier->show)
        return error_code(err, ENOTSUP, "nothing can be added to this jail while it runs");
    for (size_t i = 0; i < targets.len; i++)
        if (init->tier->show(init, targets.items[i], sources.items[i]) < 0)
            return error_sys(err, "cannot show %s in the jail", sources.items[i]);
    return 0;
}

static int open_cover_socket(struct init *init)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    fd_close(&init->cover_socket);
    init->cover_socket = ends[0];
    return ends[1];
}

static int handle_open(struct init *init, struct client *client, struct channel_message *request,
                       struct outcome *out, struct error *err)
{
    static const char *const names[] = {
        [CHANNEL_PROC] = "/proc",         [CHANNEL_USER_NS] = "the user namespace",
        [CHANNEL_NET_NS] = "the network", [CHANNEL_SEGMENTS] = "the list of segments",
        [CHANNEL_COVERS] = "a socket",    [CHANNEL_GREETING] = "the greeting",
        [CHANNEL_PTY] = "a pty",
    };
    enum channel_handle handle = channel_get_number(request, CHANNEL_PTY);
    if (!init->is_mounted && !init->setup.plan.root &&
        (handle == CHANNEL_PROC || handle == CHANNEL_PTY))
        return error_set(err, "cannot open %s in the jail: nothing is mounted", names[handle]);
    if (handle == CHANNEL_PTY)
        out->fd = client_open_pty(client, init->tier->ptmx);
    else if (handle == CHANNEL_GREETING)
        out->fd = fcntl(init->greeting, F_DUPFD_CLOEXEC, 0);
    else if (handle == CHANNEL_COVERS)
        out->fd = open_cover_socket(init);
    else
        out->fd = init->tier->open(init, handle);
    return out->fd < 0 ? error_sys(err, "cannot open %s in the jail", names[handle]) : 0;
}

static int handle_spawn(struct init *init, struct client *client, struct channel_message *request,
                        struct outcome *out, struct error *err)
{
    CLEANUP(setup_free_command) struct setup_command command = {0};
    setup_get_command(request, &command);
    if (!channel_is_whole(request))
        return init_malformed(err);
    (void)out;
    init_start_command(init, client, &command);
    return 0;
}

static int handle_signal(struct init *init, struct client *client, struct channel_message *request,
                         struct outcome *out, struct error *err)
{
    (void)init, (void)out, (void)err;
    int number = (int)channel_get_number(request, NSIG - 1);
    bool whole_job = channel_get_number(request, 1);
    pid_t pid = client->pid;
    if (!pid)
        return 0;
    /* The kernel drops SIGTSTP for a group that has no parent in its session. */
    if (number == SIGTSTP && !client->is_founder)
        number = SIGSTOP;
    pid_t job = client->pty >= 0 ? tcgetpgrp(client->pty) : -1;
    if (!whole_job || ((job <= 1 || kill(-job, number) < 0) && kill(-pid, number) < 0))
        kill(pid, number);
    return 0;
}

static int handle_kill(struct init *init, struct client *client, struct channel_message *request,
                       struct outcome *out, struct error *err)
{
    (void)request, (void)out, (void)err;
    if (client->pid)
        init_kill_command(init, client);
    return 0;
}

static int handle_pause(struct init *init, struct client *client, struct channel_message *request,
                        struct outcome *out, struct error *err)
{
    (void)out, (void)err;
    client->paused = channel_get_number(request, 1);
    init->tier->signal(init, init->client_count == 1 ? NULL : client,
                       client->paused ? SIGSTOP : SIGCONT);
    return 0;
}

static int handle_drain(struct init *init, struct client *client, struct channel_message *request,
                        struct outcome *out, struct error *err)
{
    (void)client, (void)out, (void)err;
    int fd = channel_take_fd(request, 0);
    if (fd >= 0)
        *PUSH(init->sources, init->source_count) = (struct init_source){fd, INIT_DRAIN};
    return 0;
}

void init_close_door(struct init *init)
{
    if (init->door < 0)
        return;
    unlinkat(init->door_folder, CHANNEL_SOCKET_NAME, 0);
    unlinkat(init->door_folder, CHANNEL_WATCH_NAME, 0);
    fd_close(&init->door_folder);
    fd_close(&init->door);
}

static int handle_listen(struct init *init, struct client *client, struct channel_message *request,
                         struct outcome *out, struct error *err)
{
    (void)client, (void)out;
    init->is_door_held = false;
    if (!request->fd_count)
        return 0;
    if (init->greeting >= 0)
        return init_malformed(err);
    init->door = channel_take_fd(request, 0);
    init->door_folder = channel_take_fd(request, 1);
    init->greeting = channel_take_fd(request, 2);
    return channel_is_whole(request) ? 0 : init_malformed(err);
}

static int handle_leave(struct init *init, struct client *client, struct channel_message *request,
                        struct outcome *out, struct error *err)
{
    (void)request, (void)err;
    out->number = init_count_others(init, client);
    if (out->number) {
        init_kill_client(init, client);
        client->has_left = true;
    } else {
        init_close_door(init);
    }
    return 0;
}

static int handle_terminate(struct init *init, struct client *client,
                            struct channel_message *request, struct outcome *out, struct error *err)
{
    (void)client, (void)request, (void)out, (void)err;
    init->tier->signal(init, NULL, SIGTERM);
    init->tier->signal(init, NULL, SIGCONT);
    return 0;
}

static const struct {
    int (*handle)(struct init *, struct client *, struct channel_message *, struct outcome *,
                  struct error *);
    bool answered;
    bool founder_only;
} requests[CHANNEL_TYPE_COUNT] = {
    [CHANNEL_SETUP] = {handle_setup, true, true},
    [CHANNEL_MOUNT] = {handle_mount, true, true},
    [CHANNEL_UNMOUNT] = {handle_unmount, true, true},
    [CHANNEL_COUNT] = {handle_count, true},
    [CHANNEL_END] = {handle_end, true},
    [CHANNEL_OPEN] = {handle_open, true},
    [CHANNEL_LEAVE] = {handle_leave, true},
    [CHANNEL_OTHERS] = {handle_others, true},
    [CHANNEL_VOLUME] = {handle_volume, true},
    [CHANNEL_SHOW] = {handle_show, true},
    [CHANNEL_LISTEN] = {handle_listen, false, true},
    [CHANNEL_TERMINATE] = {handle_terminate},
    [CHANNEL_SPAWN] = {handle_spawn},
    [CHANNEL_SIGNAL] = {handle_signal},
    [CHANNEL_KILL] = {handle_kill},
    [CHANNEL_PAUSE] = {handle_pause},
    [CHANNEL_DRAIN] = {handle_drain},
};

static void put_text(struct buf *body, const char *text)
{
    channel_put_bytes(body, text, text ? strnlen(text, CHANNEL_MAX_TO_HOST / 4) : 0);
}

static void tell_failure(struct client *client, enum diagnose_step step, const struct error *err)
{
    AUTO_BUF body = {0};
    channel_put_number(&body, step);
    channel_put_number(&body, (uint64_t)err->code);
    put_text(&body, err->message);
    put_text(&body, err->hint);
    client_tell(client, CHANNEL_FAILED, &body, -1);
}

static int take_cover(struct init *init, struct error *err)
{
    AUTO_MESSAGE message = {0};
    CLEANUP(cover_free) struct jail_cover cover = {0};
    if (channel_receive(init->cover_socket, CHANNEL_MAX_TO_INIT, 0, &message) < 0)
        return error_set(err, "the process that hides new secrets has ended");
    if (message.type == CHANNEL_VOLUME) {
        init_handle(init, &CLIENT_ON(init->cover_socket), &message);
        return 0;
    }
    cover_get(&message, &cover);
    if (!channel_is_whole(&message))
        return init_malformed(err);
    if (!cover.path)
        return error_set(err, "%s", buf_str(&cover.content));
    return init->tier->cover(init, &cover, err);
}

bool init_take_cover(struct init *init)
{
    AUTO_ERROR err = {0};
    if (take_cover(init, &err) == 0)
        return true;
    error_wrap(&err, "the jail was ended");
    for (size_t i = 0; i < init->client_count; i++)
        tell_failure(&init->clients[i], DIAGNOSE_OTHER, &err);
    return false;
}

bool init_handle(struct init *init, struct client *client, struct channel_message *request)
{
    bool is_setup = request->type == CHANNEL_SETUP;
    if (!requests[request->type].handle || is_setup == (init->tier != NULL) ||
        (requests[request->type].founder_only && !client->is_founder))
        return false;
    struct outcome outcome = {.fd = -1};
    AUTO_ERROR err = {0};
    bool done = requests[request->type].handle(init, client, request, &outcome, &err) == 0;
    if (!requests[request->type].answered)
        return done;
    AUTO_BUF body = {0};
    channel_put_number(&body, outcome.number);
    if (done)
        client_tell(client, CHANNEL_DONE, &body, outcome.fd);
    else
        tell_failure(client, outcome.step, &err);
    fd_close(&outcome.fd);
    return done || !is_setup;
}
