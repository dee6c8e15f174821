#include "init/procs.h"

#include "common/base/clock.h"
#include "common/base/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

/* How long a sweep goes on while processes come and go, or a killed one is slow to die. */
enum { SWEEP_MS = 1000 };

bool procs_any(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void list_processes(struct strv *pids)
{
    fs_list(AT_FDCWD, "/proc", pids, NULL);
    for (size_t i = pids->len; i-- > 0;)
        if (strtol(pids->items[i], NULL, 10) <= 1)
            strv_remove(pids, i);
}

int procs_count(void)
{
    if (!procs_any())
        return 0;
    AUTO_STRV pids = {0};
    list_processes(&pids);
    return pids.len ? (int)pids.len : 1;
}

int procs_mark(bool renew)
{
    return renew && unshare(CLONE_NEWUTS) < 0 ? -1
                                              : open("/proc/self/ns/uts", O_RDONLY | O_CLOEXEC);
}

enum kinship { STRANGER, MARKED, VANISHED };

/* By its threads, since the first may have ended before the rest. */
static enum kinship kinship_of(const char *pid, ino_t mark)
{
    AUTO_FREE char *folder = xasprintf("/proc/%s/task", pid);
    AUTO_STRV threads = {0};
    if (fs_list(AT_FDCWD, folder, &threads, NULL) < 0 || !threads.len)
        return VANISHED;
    for (size_t i = 0; i < threads.len; i++) {
        AUTO_FREE char *link = xasprintf("%s/%s/ns/uts", folder, threads.items[i]);
        struct stat st;
        if (stat(link, &st) == 0)
            return st.st_ino == mark ? MARKED : STRANGER;
    }
    return STRANGER;
}

bool procs_any_marked(int mark)
{
    AUTO_STRV pids = {0};
    struct stat st;
    if (fstat(mark, &st) == 0)
        list_processes(&pids);
    /* One that has gone may have left a child that is not in the list. */
    FOR_EACH(pid, pids.items, pids.len)
        if (kinship_of(*pid, st.st_ino) != STRANGER)
            return true;
    return false;
}

/* Returns whether a marked process may have been missed. */
static bool signal_marked(ino_t mark, int number, struct strv *done)
{
    AUTO_STRV pids = {0};
    list_processes(&pids);
    bool unsettled = false;
    for (size_t i = 0; i < pids.len; i++) {
        if (strv_contains(done, pids.items[i]))
            continue;
        enum kinship kinship = kinship_of(pids.items[i], mark);
        if (kinship == MARKED)
            kill((pid_t)strtol(pids.items[i], NULL, 10), number);
        /* A newcomer of any kind may be a zombie that left a child behind. */
        if (kinship != VANISHED)
            strv_add(done, pids.items[i]);
        unsettled = true;
    }
    return unsettled;
}

void procs_signal_marked(int mark, int number)
{
    struct stat st;
    if (fstat(mark, &st) < 0)
        return;
    AUTO_STRV done = {0};
    int64_t deadline = clock_deadline(SWEEP_MS);
    while (signal_marked(st.st_ino, number, &done) && clock_left(deadline))
        continue;
}

void procs_kill_marked(int mark)
{
    /* Stopped first, or a fork bomb would fill each place that a kill frees. */
    procs_signal_marked(mark, SIGSTOP);
    procs_signal_marked(mark, SIGKILL);
}
