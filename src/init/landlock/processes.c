/* Calls that name a process. As in a PID namespace, one that is not the jail's does not exist. */
#include "common/base/compat.h"
#include "common/wire/mark.h"
#include "init/landlock/call.h"

#include <signal.h>
#include <sys/resource.h>

static uint64_t jail_mark(const struct call *call)
{
    return call->broker->setup->landlock.mark;
}

/* That id cannot pass to another process while the caller waits. */
static bool is_callers(const struct call *call, pid_t process)
{
    return syscall(SYS_tgkill, process, call->notice.pid, 0) == 0;
}

static long signal_process(const struct call *call, pid_t process, int number)
{
    if (is_callers(call, process))
        return CALL_GOES_ON;
    return mark_signal(jail_mark(call), process, number) < 0 ? -errno : 0;
}

/* A group lies within one session, and each of the jail's sessions holds nothing else but init. */
static bool is_jails_group(const struct call *call, pid_t group)
{
    if (group == getpgrp() || mark_is_on(jail_mark(call), group))
        return group != getpgrp();
    AUTO_STRV pids = {0};
    mark_list(jail_mark(call), &pids);
    FOR_EACH(pid, pids.items, pids.len)
        if (getpgid((pid_t)strtol(*pid, NULL, 10)) == group)
            return true;
    return false;
}

static long signal_everyone(const struct call *call, int number)
{
    AUTO_STRV pids = {0};
    mark_list(jail_mark(call), &pids);
    long result = -ESRCH;
    FOR_EACH(text, pids.items, pids.len) {
        pid_t pid = (pid_t)strtol(*text, NULL, 10);
        if (!is_callers(call, pid) && mark_signal(jail_mark(call), pid, number) >= 0)
            result = 0;
    }
    return result;
}

long call_kill(struct call *call)
{
    pid_t target = call_int(call, 0);
    int number = call_int(call, 1);
    if (target > 0)
        return signal_process(call, target, number);
    if (target == -1)
        return signal_everyone(call, number);
    pid_t group = target == INT32_MIN ? -1 : target ? -target : getpgid((pid_t)call->notice.pid);
    return group > 1 && is_jails_group(call, group) ? call_result(kill(-group, number)) : -ESRCH;
}

long call_signal_thread(struct call *call)
{
    return signal_process(call, call_int(call, 0), call_int(call, 2));
}

long call_tkill(struct call *call)
{
    if (call_int(call, 0) == (pid_t)call->notice.pid)
        return CALL_GOES_ON;
    long process = call_status(call, "Tgid", 10);
    return call_result(syscall(SYS_tgkill, process, call_int(call, 0), call_int(call, 1)));
}

long call_sigqueue(struct call *call)
{
    return is_callers(call, call_int(call, 0)) ? CALL_GOES_ON : -EPERM;
}

long call_set_owner(struct call *call)
{
    return !call_int(call, 2) || is_callers(call, call_int(call, 2)) ? CALL_GOES_ON : -EPERM;
}

static long act_on(const struct call *call, pid_t target)
{
    return !target || mark_is_on(jail_mark(call), target) ? CALL_GOES_ON : -ESRCH;
}

long call_on_first(struct call *call)
{
    return act_on(call, call_int(call, 0));
}

long call_on_second(struct call *call)
{
    return act_on(call, call_int(call, 1));
}

/* That limit is the process's mark. */
long call_prlimit(struct call *call)
{
    return call_int(call, 1) == RLIMIT_LOCKS && call_arg(call, 2) ? -EPERM : call_on_first(call);
}
