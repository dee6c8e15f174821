/* Init as PID 1 of its own namespaces, with the plan as its mounts. */
#include "common/base/fd.h"
#include "common/base/text.h"
#include "init/init.h"
#include "init/network.h"
#include "init/procs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define HOST_NAME "cordon"

static int mount_tree(struct init *init, struct channel_message *request, enum diagnose_step *step,
                      struct error *err)
{
    size_t count = init->setup.plan.volume_count;
    struct jail_stack *stacks = setup_get_stacks(request, count);
    int result = channel_is_whole(request) ? root_enter(&init->root, stacks, step, err)
                                           : init_malformed(err);
    setup_free_stacks(stacks, count);
    return result < 0 ? -1 : covers_restore(&init->covers, err);
}

static int set_up(struct init *init, struct channel_message *request, enum diagnose_step *step,
                  struct error *err)
{
    if (root_open(&init->root, &init->setup.plan, init->setup.store, err) < 0 ||
        mount_tree(init, request, step, err) < 0)
        return -1;
    *step = DIAGNOSE_NETWORK;
    if (network_start_loopback(err) < 0)
        return -1;
    /* Podman's filter refuses this call. The jail then keeps its own copy of the outer name. */
    if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0 && errno != EPERM && errno != ENOSYS)
        return error_sys(err, "cannot set the jail's host name");
    *step = DIAGNOSE_OTHER;
    return spawn_prepare(err);
}

static int unmount_tree(struct init *init, struct error *err)
{
    listener_settle(&init->listener);
    return root_leave(&init->root, err);
}

static int add_cover(struct init *init, struct jail_cover *cover, struct error *err)
{
    return covers_add(&init->covers, &init->setup.plan, &init->root, cover, err);
}

static int open_handle(struct init *init, enum channel_handle handle)
{
    static const char *const paths[] = {
        [CHANNEL_PROC] = "/proc",
        [CHANNEL_USER_NS] = "/proc/self/ns/user",
        [CHANNEL_NET_NS] = "/proc/self/ns/net",
        [CHANNEL_SEGMENTS] = "/proc/sysvipc/shm",
    };
    (void)init;
    /* A kernel may lack System V IPC. */
    bool is_empty = handle == CHANNEL_SEGMENTS && access(paths[handle], F_OK) < 0;
    return open(is_empty ? "/dev/null" : paths[handle], O_RDONLY | O_CLOEXEC);
}

static const struct jail_mount *find_volume(const struct init *init, const char *target)
{
    const struct jail_mount *mount = jail_plan_mount_at(&init->setup.plan, target);
    return mount && mount->kind == JAIL_MOUNT_VOLUME && streq(mount->target, target) ? mount : NULL;
}

static int open_volume(struct init *init, const char *target, bool renew)
{
    const struct jail_mount *volume = find_volume(init, target);
    if (!volume) {
        errno = ENOENT;
        return -1;
    }
    if (renew)
        root_drop_cached_names(volume);
    return root_open_volume(volume);
}

static int show(struct init *init, const char *target, const char *source)
{
    return root_show(&init->root, target, source);
}

/* An agent's commands leave servers behind, which are to end when it leaves. */
static void set_mark_aside(struct client *client)
{
    enum { MARKS_UNCHECKED = 16 };
    if (client->mark >= 0)
        *PUSH(client->earlier_marks, client->earlier_count) = fd_take(&client->mark);
    if (!client->is_alone && client->earlier_count % MARKS_UNCHECKED)
        return;
    size_t kept = 0;
    FOR_EACH(mark, client->earlier_marks, client->earlier_count)
        if (!client->is_alone && procs_any_marked(*mark))
            client->earlier_marks[kept++] = *mark;
        else
            fd_close(mark);
    client->earlier_count = kept;
}

static pid_t spawn(struct init *init, struct client *client, struct setup_command *command)
{
    /* The jail may have been running for hours, and the host's files have moved on. The
     * workspace is watched, and keeps its cache. */
    const struct jail_plan *plan = &init->setup.plan;
    for (size_t i = 0; !client->is_founder && i < plan->mount_count; i++)
        if (plan->mounts[i].kind == JAIL_MOUNT_VOLUME && plan->mounts[i].source &&
            plan->mounts[i].volume)
            root_drop_cached_names(&plan->mounts[i]);
    set_mark_aside(client);
    client->mark = procs_mark(!client->is_alone || init->client_count > 1);
    const struct spawn_context context = {&init->setup, client->terminal, init->listeners[1]};
    return client->mark < 0 ? -1 : spawn_command(&context, command);
}

static void attend(struct init *init, int fd)
{
    *PUSH(init->sources, init->source_count) = (struct init_source){fd, INIT_LISTENER};
}

static int count(struct init *init)
{
    (void)init;
    return procs_count();
}

static void send_signal(struct init *init, const struct client *client, int number)
{
    (void)init;
    /* No fork can slip past this: the kernel holds the list of processes meanwhile. */
    if (!client)
        kill(-1, number);
    else if (number == SIGKILL)
        procs_kill_marked(client->mark);
    else
        procs_signal_marked(client->mark, number);
}

const struct init_tier init_namespaces = {
    .set_up = set_up,
    .mount = mount_tree,
    .unmount = unmount_tree,
    .cover = add_cover,
    .open = open_handle,
    .open_volume = open_volume,
    .show = show,
    .spawn = spawn,
    .listen = attend,
    .count = count,
    .signal = send_signal,
    .ptmx = "/dev/pts/ptmx",
};
