/* A jail's life, from the host: starting, restacking and stopping. */
#include "jail/jail.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "jail/session.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void tell_limits_of_layers(struct jail *jail, const struct jail_stack *stacks)
{
    AUTO_STRV uppers = {0};
    for (size_t i = 0; i < jail->plan->volume_count; i++)
        strv_add_owned(&uppers, path_join(jail->store, stacks[i].upper));
    limits_set_layers(jail->limits, &uppers);
}

static int send_setup(struct jail *jail, const struct jail_config *config, struct error *err)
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
    };
    AUTO_BUF body = {0};
    int fds[CHANNEL_MAX_FDS];
    size_t fd_count = setup_put(&body, &setup, fds);
    setup_put_stacks(&body, config->stacks, config->plan->volume_count);
    return session_send(jail, CHANNEL_SETUP, &body, fds, fd_count, err);
}

static int start(struct jail *jail, const struct jail_config *config, struct error *err)
{
    enum diagnose_step step;
    if (diagnose_store(jail->store, err) < 0 ||
        limits_open(&config->policy->limits, &jail->limits, err) < 0)
        return -1;
    if (launch_begin(&jail->init, &step, err) < 0)
        return diagnose_failure(step, jail->store, err);
    if (filter_load(config->policy->seccomp, config->cache_dir, &jail->filter, err) < 0)
        return -1;
    if (launch_finish(&jail->init, &step, err) < 0)
        return diagnose_failure(step, jail->store, err);
    if (send_setup(jail, config, err) < 0)
        return -1;
    tell_limits_of_layers(jail, config->stacks);
    return session_await(jail, NULL, err) < 0 ? -1 : 0;
}

int jail_start(const struct jail_config *config, struct jail **out, struct error *err)
{
    struct jail *jail = xmalloc(sizeof(*jail));
    *jail = (struct jail){
        .plan = config->plan,
        .store = xstrdup(config->store),
        .init = {.channel = -1, .report = -1},
    };
    if (start(jail, config, err) < 0) {
        jail->failed = true;
        jail_stop(jail);
        return -1;
    }
    *out = jail;
    return 0;
}

static int ask(struct jail *jail, enum channel_type type, const struct buf *body, struct error *err)
{
    return session_send(jail, type, body, NULL, 0, err) < 0 ? -1 : session_await(jail, NULL, err);
}

int jail_count_processes(struct jail *jail, struct error *err)
{
    return ask(jail, CHANNEL_COUNT, NULL, err);
}

int jail_end_processes(struct jail *jail, struct error *err)
{
    return ask(jail, CHANNEL_END, NULL, err);
}

int jail_unmount_volumes(struct jail *jail, struct error *err)
{
    if (ask(jail, CHANNEL_UNMOUNT, NULL, err) < 0)
        return -1;
    limits_set_layers(jail->limits, NULL);
    return 0;
}

int jail_mount_volumes(struct jail *jail, const struct jail_stack *stacks, struct error *err)
{
    AUTO_BUF body = {0};
    setup_put_stacks(&body, stacks, jail->plan->volume_count);
    if (ask(jail, CHANNEL_MOUNT, &body, err) < 0)
        return -1;
    tell_limits_of_layers(jail, stacks);
    return 0;
}

const char *jail_cgroup(const struct jail *jail)
{
    return limits_cgroup(jail->limits);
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

void jail_report(const struct jail *jail, struct buf *out)
{
    limits_report(jail->limits, jail->elapsed_ms, &jail->news.usage, out);
}

void jail_stop(struct jail *jail)
{
    if (!jail)
        return;
    if (jail->init.pid > 0) {
        /* Asked first, init sees a folder's rename through or undoes it. */
        if (!jail->failed)
            jail_end_processes(jail, NULL);
        kill(jail->init.pid, SIGKILL);
        process_wait(jail->init.pid);
    }
    fd_close(&jail->init.channel);
    fd_close(&jail->init.report);
    limits_close(jail->limits);
    filter_free(&jail->filter);
    table_free(&jail->refusals);
    free(jail->store);
    free(jail);
}
