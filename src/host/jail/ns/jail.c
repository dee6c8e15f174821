/* A jail's life, from the host: starting, restacking and stopping. */
#include "host/jail/ns/jail.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/jail/ns/session.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void tell_limits_of_layers(struct jail *jail, const struct jail_stack *stacks)
{
    AUTO_STRV uppers = {0};
    for (size_t i = 0; i < jail->plan->volume_count; i++)
        strv_add_owned(&uppers, path_join(jail->store, stacks[i].upper));
    for (size_t i = 0; i < jail->plan->mount_count; i++)
        if (jail->plan->mounts[i].kind == JAIL_MOUNT_WRITABLE)
            strv_add(&uppers, jail->plan->mounts[i].source);
    limits_set_layers(jail->limits, &uppers);
}

/* A volatile mount leaves a mark in its work folder, which would fail the next one. Removing a
 * folder can wait for the disk, so the old one is only renamed until init is busy mounting. */
static int set_work_aside(const char *store, const struct jail_stack *stack, struct strv *spent,
                          struct error *err)
{
    AUTO_FREE char *used = xasprintf("%s/%s/work", store, stack->work);
    strv_printf(spent, "%s/%s/spent", store, stack->work);
    if (rename(used, spent->items[spent->len - 1]) == 0 || errno == ENOENT)
        return 0;
    return fs_remove_tree(AT_FDCWD, used, err);
}

/* Ends a request with the stacks, and returns once init has mounted them. */
static int ask_to_mount(struct jail *jail, enum channel_type type, struct buf *body, const int *fds,
                        size_t fd_count, const struct jail_stack *stacks, struct error *err)
{
    AUTO_STRV spent = {0};
    size_t count = jail->plan->root ? 0 : jail->plan->volume_count;
    for (size_t i = 0; i < count; i++)
        if (set_work_aside(jail->store, &stacks[i], &spent, err) < 0)
            return -1;
    setup_put_stacks(body, stacks, count);
    if (session_send(jail, type, body, fds, fd_count, err) < 0)
        return -1;
    /* The watcher loads meanwhile. */
    if (type == CHANNEL_SETUP && limits_start_watcher(jail->limits, jail->init.pid, err) < 0)
        return -1;
    for (size_t i = 0; i < spent.len; i++)
        fs_remove_tree(AT_FDCWD, spent.items[i], NULL);
    return session_await(jail, NULL, err) < 0 ? -1 : 0;
}

static int set_up(struct jail *jail, const struct jail_config *config, struct error *err)
{
    /* Init would see the channel end too, unless a fork of this process held it open. */
    AUTO_FD self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    struct setup setup = {
        .plan = *config->plan,
        .store = jail->store,
        .filter = jail->filter,
        .limits = limits_entry(jail->limits),
        .host = self,
        .lock = config->lock_fd,
        .landlock = config->landlock ? *config->landlock : (struct setup_landlock){0},
    };
    /* The plan is the caller's, so these go into a copy of its list. */
    AUTO_JAIL_PLAN more = {0};
    limits_add_mounts(jail->limits, &more);
    size_t own = setup.plan.mount_count;
    AUTO_FREE struct jail_mount *mounts = xcalloc(own + more.mount_count, sizeof(*mounts));
    for (size_t i = 0; i < own + more.mount_count; i++)
        mounts[i] = i < own ? setup.plan.mounts[i] : more.mounts[i - own];
    setup.plan.mounts = mounts;
    setup.plan.mount_count += more.mount_count;
    AUTO_BUF body = {0};
    int fds[CHANNEL_MAX_FDS];
    size_t fd_count = setup_put(&body, &setup, fds);
    return ask_to_mount(jail, CHANNEL_SETUP, &body, fds, fd_count, config->stacks, err);
}

static int start_watching(struct jail *jail, struct error *err)
{
    AUTO_FD proc = session_open(jail, CHANNEL_PROC, err);
    AUTO_FD user_ns = proc < 0 ? -1 : session_open(jail, CHANNEL_USER_NS, err);
    AUTO_FD segments = user_ns < 0 ? -1 : session_open(jail, CHANNEL_SEGMENTS, err);
    return segments < 0 ? -1
                        : limits_watch(jail->limits, jail->plan, jail->init.mark, proc, user_ns,
                                       segments, err);
}

static int launch(const struct policy *policy, const struct setup_landlock *landlock,
                  struct jail **out, struct error *err)
{
    struct jail *jail = *out = xmalloc(sizeof(*jail));
    *jail = (struct jail){.init = LAUNCH_NONE};
    /* Init has to be born in the cgroup that cordon ends up in, so the limits come first. */
    if (limits_open(&policy->limits, !landlock, &jail->limits, err) < 0)
        return -1;
    if (!landlock)
        return launch_start(policy->as_root, &jail->init, err);
    strv_extend(&jail->writable, &landlock->writable);
    return launch_start_plain(landlock->mark, &jail->init, err);
}

int jail_launch(const struct policy *policy, struct jail **out, struct error *err)
{
    return launch(policy, NULL, out, err);
}

static int await_namespaces(struct jail *jail, struct error *err)
{
    enum diagnose_step step;
    return launch_await(&jail->init, &step, err) < 0 ? diagnose_failure(step, jail->store, err)
                                                     : diagnose_store(jail->store, err);
}

static int start(struct jail *jail, const struct jail_config *config, struct error *err)
{
    jail->plan = config->plan;
    jail->store = xstrdup(config->store);
    if ((!config->landlock && await_namespaces(jail, err) < 0) ||
        filter_load(config->policy->seccomp, config->cache_dir, &jail->filter, err) < 0)
        return -1;
    if (config->policy->as_root)
        filter_feign_root(&jail->filter);
    if (set_up(jail, config, err) < 0 ||
        (limits_has_watcher(jail->limits) && start_watching(jail, err) < 0))
        return -1;
    if (!config->landlock)
        tell_limits_of_layers(jail, config->stacks);
    return 0;
}

int jail_start(const struct jail_config *config, struct jail **jail, struct error *err)
{
    if ((*jail || launch(config->policy, config->landlock, jail, err) == 0) &&
        start(*jail, config, err) == 0)
        return 0;
    jail_stop(TAKE(*jail));
    return -1;
}

static int ask(struct jail *jail, enum channel_type type, struct error *err)
{
    return session_send(jail, type, NULL, NULL, 0, err) < 0 ? -1 : session_await(jail, NULL, err);
}

int jail_listen(struct jail *jail, int socket, int folder, int greeting, struct error *err)
{
    return session_send(jail, CHANNEL_LISTEN, NULL, (int[]){socket, folder, greeting}, 3, err);
}

int jail_listen_again(struct jail *jail, struct error *err)
{
    return session_send(jail, CHANNEL_LISTEN, NULL, NULL, 0, err);
}

int jail_join(int connection, const struct jail_plan *plan, struct jail **out, struct error *err)
{
    struct jail *jail = xmalloc(sizeof(*jail));
    *jail = (struct jail){.plan = plan, .init = {.channel = connection, .report = -1}};
    int greeting = session_open(jail, CHANNEL_GREETING, err);
    if (greeting < 0)
        jail_stop(jail);
    else
        *out = jail;
    return greeting;
}

int jail_leave(struct jail *jail, struct error *err)
{
    int others = ask(jail, CHANNEL_LEAVE, err);
    if (others <= 0)
        return others;
    jail->init.pid = 0;
    jail->failed = true;
    if (jail->limits)
        limits_let_go(jail->limits);
    return 1;
}

int jail_count_others(struct jail *jail, bool ever, struct error *err)
{
    return session_send_numbers(jail, CHANNEL_OTHERS, (uint64_t[]){ever}, 1, err) < 0
               ? -1
               : session_await(jail, NULL, err);
}

int jail_show(struct jail *jail, const struct jail_plan *more, struct error *err)
{
    AUTO_STRV targets = {0};
    AUTO_STRV sources = {0};
    AUTO_BUF body = {0};
    FOR_EACH(mount, more->mounts, more->mount_count) {
        strv_add(&targets, mount->target);
        strv_add(&sources, mount->source);
    }
    channel_put_list(&body, &targets);
    channel_put_list(&body, &sources);
    return session_send(jail, CHANNEL_SHOW, &body, NULL, 0, err) < 0
               ? -1
               : session_await(jail, NULL, err);
}

int jail_open_volume(struct jail *jail, const char *target, struct error *err)
{
    AUTO_BUF body = {0};
    int fd = -1;
    channel_put_string(&body, target);
    channel_put_number(&body, false);
    return session_send(jail, CHANNEL_VOLUME, &body, NULL, 0, err) < 0 ||
                   session_await(jail, &fd, err) < 0
               ? -1
               : fd;
}

pid_t jail_pid(const struct jail *jail)
{
    return jail->init.pid;
}

uint64_t jail_mark(const struct jail *jail)
{
    return jail->init.mark;
}

int jail_open_proc(struct jail *jail, struct error *err)
{
    return session_open(jail, CHANNEL_PROC, err);
}

int jail_terminate_processes(struct jail *jail, struct error *err)
{
    return session_send(jail, CHANNEL_TERMINATE, NULL, NULL, 0, err);
}

int jail_count_processes(struct jail *jail, struct error *err)
{
    return ask(jail, CHANNEL_COUNT, err);
}

int jail_end_processes(struct jail *jail, struct error *err)
{
    return ask(jail, CHANNEL_END, err);
}

int jail_unmount_volumes(struct jail *jail, struct error *err)
{
    if (ask(jail, CHANNEL_UNMOUNT, err) < 0)
        return -1;
    limits_set_layers(jail->limits, NULL);
    return 0;
}

int jail_mount_volumes(struct jail *jail, const struct jail_stack *stacks, struct error *err)
{
    AUTO_BUF body = {0};
    if (ask_to_mount(jail, CHANNEL_MOUNT, &body, NULL, 0, stacks, err) < 0)
        return -1;
    tell_limits_of_layers(jail, stacks);
    return 0;
}

int jail_grant(struct jail *jail, const struct setup_grants *grants, struct error *err)
{
    AUTO_BUF body = {0};
    setup_put_grants(&body, grants);
    if (session_send(jail, CHANNEL_MOUNT, &body, NULL, 0, err) < 0 ||
        session_await(jail, NULL, err) < 0)
        return -1;
    /* The disk limit measures each of these, so none may lie in another. */
    AUTO_STRV folders = {0};
    FOR_EACH(path, jail->writable.items, jail->writable.len) {
        bool is_inner = false;
        FOR_EACH(other, jail->writable.items, jail->writable.len)
            is_inner = is_inner || (other != path && path_below(*path, *other));
        if (!is_inner)
            strv_add(&folders, *path);
    }
    limits_set_layers(jail->limits, &folders);
    return 0;
}

void jail_add_disk_use(struct jail *jail, int64_t bytes)
{
    limits_add_disk_use(jail->limits, bytes);
}

const char *jail_cgroup(const struct jail *jail)
{
    return limits_cgroup(jail->limits);
}

int jail_open_covers(struct jail *jail, struct error *err)
{
    return session_open(jail, CHANNEL_COVERS, err);
}

int jail_open_network(struct jail *jail, int *user_ns, int *net_ns, struct error *err)
{
    AUTO_FD user = session_open(jail, CHANNEL_USER_NS, err);
    AUTO_FD net = user < 0 ? -1 : session_open(jail, CHANNEL_NET_NS, err);
    if (net < 0)
        return -1;
    *user_ns = fd_take(&user);
    *net_ns = fd_take(&net);
    return 0;
}

/* The file has, for each protocol, a line of names and then a line of numbers. */
static bool has_counted(const struct strv *lines, const char *protocol, const char *counter)
{
    for (size_t i = 0; i + 1 < lines->len; i++) {
        if (!text_after(lines->items[i], protocol))
            continue;
        AUTO_STRV names = {0};
        AUTO_STRV numbers = {0};
        strv_split(&names, lines->items[i], strlen(lines->items[i]), ' ');
        strv_split(&numbers, lines->items[i + 1], strlen(lines->items[i + 1]), ' ');
        for (size_t j = 0; j < names.len && j < numbers.len; j++)
            if (streq(names.items[j], counter))
                return !streq(numbers.items[j], "0");
    }
    return false;
}

bool jail_sought_network(const struct jail *jail)
{
    enum { COUNTERS_MAX = 64 << 10 };
    if (jail->init.mark)
        return jail->sought_network;
    AUTO_FREE char *path = xasprintf("/proc/%d/net/snmp", (int)jail->init.pid);
    AUTO_BUF text = {0};
    AUTO_STRV lines = {0};
    fs_read_file(AT_FDCWD, path, COUNTERS_MAX, &text, NULL);
    strv_split(&lines, buf_str(&text), text.len, '\n');
    /* A look-up is a datagram to the loopback, where no resolver listens. */
    return has_counted(&lines, "Udp:", "NoPorts") || has_counted(&lines, "Ip:", "OutNoRoutes");
}

void jail_report(const struct jail *jail, struct buf *out)
{
    limits_report(jail->limits, jail->elapsed_ms, &jail->status.usage, out);
}

void jail_halt(struct jail *jail)
{
    if (!jail || !jail->init.pid)
        return;
    /* Asked first, init sees a folder's rename through or undoes it. */
    bool is_empty = !jail->failed && (!jail->status.others || jail_end_processes(jail, NULL) >= 0);
    jail->failed = true;
    launch_kill(&jail->init);
    /* A broker may be half-way through a call. */
    if (!is_empty || jail->init.mark)
        launch_end(&jail->init);
}

/* Init closes the last channel only by ending, together with the box's lock. */
static void await_end(const struct jail *jail)
{
    AUTO_MESSAGE message = {0};
    shutdown(jail->init.channel, SHUT_WR);
    int64_t deadline = clock_deadline(SESSION_TIMEOUT_MS);
    while (channel_receive(jail->init.channel, CHANNEL_MAX_TO_HOST, deadline, &message) == 0)
        continue;
}

void jail_stop(struct jail *jail)
{
    if (!jail)
        return;
    if (!jail->failed && !jail->limits && jail->init.channel >= 0)
        await_end(jail);
    if (!jail->failed)
        jail_halt(jail);
    launch_end(&jail->init);
    limits_close(jail->limits);
    filter_free(&jail->filter);
    table_free(&jail->refusals);
    strv_free(&jail->writable);
    free(jail->store);
    free(jail);
}
