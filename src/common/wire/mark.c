#include "common/wire/mark.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/table.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SERIAL_BITS = 24, JAIL_DIGITS = 9, SWEEP_MS = 1000, KILL_MS = 10000 };

#define SERIAL_MASK ((UINT64_C(1) << SERIAL_BITS) - 1)

uint64_t mark_new(void)
{
    AUTO_FREE char *digits = fs_random_name(JAIL_DIGITS);
    return (strtoull(digits, NULL, 16) | UINT64_C(1) << 4 * JAIL_DIGITS) << SERIAL_BITS;
}

uint64_t mark_command(uint64_t jail, uint64_t serial)
{
    return jail | (serial % SERIAL_MASK + 1);
}

/* The system call takes 64 bits on every architecture. */
int mark_self(uint64_t mark)
{
    return (int)syscall(SYS_prlimit64, 0, RLIMIT_LOCKS, (uint64_t[]){mark, mark}, NULL);
}

bool mark_is_on(uint64_t mark, pid_t pid)
{
    uint64_t limit[2];
    return pid > 0 && syscall(SYS_prlimit64, pid, RLIMIT_LOCKS, NULL, limit) == 0 &&
           (mark & SERIAL_MASK ? limit[1] : limit[1] & ~SERIAL_MASK) == mark;
}

void mark_list(uint64_t mark, struct strv *pids)
{
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, "/proc", &names, NULL);
    for (size_t i = 0; i < names.len; i++)
        if (mark_is_on(mark, (pid_t)strtol(names.items[i], NULL, 10)))
            strv_add(pids, names.items[i]);
}

/* The descriptor comes first, so the signal cannot go to a later holder of the id. */
int mark_signal(uint64_t mark, pid_t pid, int number)
{
    AUTO_FD process = (int)syscall(SYS_pidfd_open, pid, 0);
    if (process < 0 || !mark_is_on(mark, pid)) {
        errno = ESRCH;
        return -1;
    }
    bool has_ended = poll(&(struct pollfd){process, POLLIN, 0}, 1, 0) > 0;
    return syscall(SYS_pidfd_send_signal, process, number, NULL, 0) < 0 ? -1 : !has_ended;
}

void mark_signal_all(uint64_t mark, int number)
{
    AUTO_TABLE done = {0};
    int64_t deadline = clock_deadline(SWEEP_MS);
    for (size_t known = SIZE_MAX; known != done.len && clock_left(deadline);) {
        AUTO_STRV pids = {0};
        known = done.len;
        mark_list(mark, &pids);
        for (size_t i = 0; i < pids.len; i++) {
            if (!table_has(&done, pids.items[i]))
                mark_signal(mark, (pid_t)strtol(pids.items[i], NULL, 10), number);
            table_put(&done, pids.items[i], NULL);
        }
    }
}

void mark_kill_all(uint64_t mark)
{
    /* Stopped first, or a fork bomb would fill each place that a kill frees. */
    mark_signal_all(mark, SIGSTOP);
    int64_t deadline = clock_deadline(KILL_MS);
    for (bool any = true; any && clock_left(deadline);) {
        AUTO_STRV pids = {0};
        mark_list(mark, &pids);
        any = false;
        for (size_t i = 0; i < pids.len; i++)
            any |= mark_signal(mark, (pid_t)strtol(pids.items[i], NULL, 10), SIGKILL) > 0;
        if (any)
            poll(NULL, 0, 1);
    }
}
