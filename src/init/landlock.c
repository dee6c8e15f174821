/* Init as an ordinary process of the host. It adopts the orphans of its commands, puts each command
 * under Landlock, and brokers what Landlock does not judge. The host has laid the tree out. */
#include "common/wire/landlock.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/mark.h"
#include "common/wire/tool.h"
#include "init/init.h"
#include "init/landlock/rules.h"
#include "init/landlock/ruleset.h"
#include "init/procs.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

struct landlock {
    int abi;
    int ruleset;
    struct setup_grants grants;
    struct buf rules; /* the seccomp program that follows the profile */
    struct broker broker;
    uint64_t commands;
    struct rlimit files; /* as commands are to have it */
};

static int take_grants(struct init *init, struct channel_message *request, enum diagnose_step *step,
                       struct error *err)
{
    struct landlock *landlock = init->landlock;
    (void)step;
    setup_free_grants(&landlock->grants);
    setup_get_grants(request, &landlock->grants);
    if (!channel_is_whole(request))
        return init_malformed(err);
    fd_close(&landlock->ruleset);
    landlock->ruleset =
        ruleset_make(landlock->abi, &landlock->grants, &init->setup.landlock.writable, err);
    return landlock->ruleset < 0 ? -1 : 0;
}

/* Only PID 1 is safe from the signals of a terminal. The broker must not die with a command. */
static int take_signals(const struct init *init)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    return signalfd(init->signals, &signals, 0);
}

static int set_up(struct init *init, struct channel_message *request, enum diagnose_step *step,
                  struct error *err)
{
    struct landlock *landlock = init->landlock = xmalloc(sizeof(*landlock));
    *landlock = (struct landlock){
        .abi = landlock_abi(),
        .ruleset = -1,
        .broker = {&init->setup, init->listeners[1], .lock = PTHREAD_MUTEX_INITIALIZER},
    };
    if (!LANDLOCK_KNOWS_ARCHITECTURE || landlock->abi < LANDLOCK_OLDEST_ABI)
        return init_malformed(err);
    if (spawn_drop_capabilities() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        take_signals(init) < 0 || getrlimit(RLIMIT_NOFILE, &landlock->files) < 0)
        return error_sys(err, "cannot prepare the jail's init");
    rlim_t most = landlock->files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    rules_compile(landlock->abi, &landlock->rules);
    (void)step;
    return channel_is_whole(request) ? 0 : init_malformed(err);
}

static int unmount(struct init *init, struct error *err)
{
    (void)init, (void)err;
    return 0;
}

/* A copy does not gain what the host saves later, but a ruleset cannot lose a file. */
static int check_cover(struct init *init, struct jail_cover *cover, struct error *err)
{
    const struct strv *readable = &init->landlock->grants.readable;
    FOR_EACH(folder, readable->items, readable->len)
        if (path_below(cover->path, *folder))
            return error_set(err,
                             "%s now holds a credential, which the Landlock tier cannot hide from "
                             "a jail that is running",
                             cover->path);
    return 0;
}

static int open_handle(struct init *init, enum channel_handle handle)
{
    if (handle == CHANNEL_NET_NS)
        return ports_open_channel(&init->landlock->broker);
    return open(handle == CHANNEL_PROC ? "/proc" : "/dev/null", O_RDONLY | O_CLOEXEC);
}

static int open_root(const struct init *init)
{
    return open(init->setup.plan.root, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int open_volume(struct init *init, const char *target, bool renew)
{
    AUTO_FD root = open_root(init);
    (void)renew;
    return fs_open_beneath(root, target + 1, O_PATH | O_DIRECTORY, 0);
}

/* No command can write to cordon's own folder. Those that start from now on get the rule. */
static int show(struct init *init, const char *target, const char *source)
{
    AUTO_FD root = open_root(init);
    AUTO_FREE char *folder = path_parent(target + 1);
    errno = EINVAL;
    if (!path_below(target, JAIL_OWN_FOLDER) || fs_make_folders(root, folder, 0755, NULL) < 0 ||
        fs_remove_tree(root, target + 1, NULL) < 0 || symlinkat(source, root, target + 1) < 0)
        return -1;
    return ruleset_add_readable(init->landlock->ruleset, source);
}

static void move_to_place(const struct setup *setup, char **path)
{
    AUTO_FREE char *old = *path;
    *path =
        path_below(old, setup->landlock.tmp) ? xstrdup(old) : jail_plan_locate(&setup->plan, old);
}

/* Each part of a list of paths is moved. */
static char *locate_variable(const struct setup *setup, const char *entry)
{
    struct buf out = {0};
    for (const char *at = entry; *at;) {
        size_t len = strcspn(at, at == entry ? "=" : ":");
        AUTO_FREE char *part = xstrndup(at, len);
        move_to_place(setup, &part);
        buf_add_str(&out, part);
        buf_add(&out, at + len, at[len] != '\0');
        at += len + (at[len] != '\0');
    }
    return buf_take(&out);
}

/* The host speaks of paths as a jail with mounts has them. An argument may be any text, so only one
 * that names a path in the workspace, or one of cordon's own files, is taken for a path. */
static void locate_command(const struct setup *setup, struct setup_command *command)
{
    move_to_place(setup, &command->cwd);
    FOR_EACH(arg, command->argv.items, command->argv.len)
        if (arg == command->argv.items || path_below(*arg, setup->plan.volumes->source) ||
            path_below(*arg, JAIL_OWN_FOLDER))
            move_to_place(setup, arg);
    FOR_EACH(entry, command->env.items, command->env.len) {
        AUTO_FREE char *old = *entry;
        *entry = locate_variable(setup, old);
    }
    struct jail_plan holder = {.env = command->env};
    FOR_EACH(entry, setup->landlock.env.items, setup->landlock.env.len) {
        AUTO_FREE char *name = xstrndup(*entry, strcspn(*entry, "+="));
        const char *list = (*entry)[strlen(name)] == '+' ? jail_plan_get_env(&holder, name) : NULL;
        AUTO_FREE char *value =
            xasprintf("%s%s%s", list ? list : "", list ? ":" : "", strchr(*entry, '=') + 1);
        jail_plan_set_env(&holder, name, value);
    }
    command->env = holder.env;
}

static int confine(const struct spawn_context *context)
{
    const struct landlock *landlock = context->landlock;
    if (mark_self(mark_command(context->setup->landlock.mark, landlock->commands)) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        (context->terminal >= 0 &&
         ruleset_add_terminal(landlock->ruleset, context->terminal) < 0) ||
        setrlimit(RLIMIT_NOFILE, &landlock->files) < 0)
        return -1;
    return ruleset_enforce(landlock->ruleset);
}

static pid_t spawn(struct init *init, struct client *client, struct setup_command *command)
{
    struct landlock *landlock = init->landlock;
    const struct spawn_context context = {&init->setup, client->terminal, init->listeners[1],
                                          confine,      landlock,         &landlock->rules};
    locate_command(&init->setup, command);
    if (client->is_alone)
        client->serial_count = 0;
    *PUSH(client->serials, client->serial_count) = ++landlock->commands;
    return spawn_command(&context, command);
}

static void attend(struct init *init, int fd)
{
    broker_attend(&init->landlock->broker, fd);
}

static int count(struct init *init)
{
    if (!procs_any())
        return 0;
    AUTO_STRV pids = {0};
    mark_list(init->setup.landlock.mark, &pids);
    return pids.len ? (int)pids.len : 1;
}

/* Every process of the jail descends from a child of init, so with none of those the jail is empty.
 * A signal to a group reaches even a process that forks and exits faster than /proc is read. */
static void kill_everything(struct init *init)
{
    uint64_t mark = init->setup.landlock.mark;
    for (; procs_any(); init_reap(init, false)) {
        AUTO_STRV pids = {0};
        mark_list(mark, &pids);
        FOR_EACH(text, pids.items, pids.len) {
            pid_t pid = (pid_t)strtol(*text, NULL, 10), group = getpgid(pid);
            if (group > 1 && group != getpgrp() && mark_is_on(mark, pid))
                kill(-group, SIGKILL);
        }
        mark_kill_all(mark);
    }
}

static void send_signal(struct init *init, const struct client *client, int number)
{
    uint64_t mark = init->setup.landlock.mark;
    if (!procs_any() || (client && !client->serial_count))
        return;
    if (client)
        mark = mark_command(mark, client->serials[client->serial_count - 1]);
    if (number != SIGKILL)
        mark_signal_all(mark, number);
    else if (client)
        mark_kill_all(mark);
    else
        kill_everything(init);
}

static void end(struct init *init)
{
    fs_remove_tree(AT_FDCWD, init->setup.landlock.tmp, NULL);
    fd_close(&init->setup.landlock.lock);
}

const struct init_tier init_landlock = {
    .set_up = set_up,
    .mount = take_grants,
    .unmount = unmount,
    .cover = check_cover,
    .open = open_handle,
    .open_volume = open_volume,
    .show = show,
    .spawn = spawn,
    .listen = attend,
    .count = count,
    .signal = send_signal,
    .end = end,
    .ptmx = "/dev/ptmx",
};
