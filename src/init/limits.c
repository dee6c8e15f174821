#include "init/limits.h"

#include "common/base/error.h"
#include "common/base/kernel.h"

#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The child must not run on outside its limits. */
static pid_t fork_and_move(int cgroup)
{
    pid_t pid = fork();
    if (pid == 0 && kernel_write(cgroup, "cgroup.procs", "0") < 0) {
        perror("cordon: cannot enter the jail's cgroup");
        _exit(EXIT_CORDON_FAILED);
    }
    return pid;
}

/* Only fork() frees the locks that another thread holds in the C library. */
static bool has_one_thread(void)
{
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

pid_t limits_fork(const struct limits_entry *entry)
{
    if (entry->cgroup < 0)
        return fork();
    /* Moving a process waits for every CPU to pass a quiet point; being born there does not. But an
     * outer filter may hide clone3, and only a move gets into a cgroup that is full of processes,
     * as the command that is to end them must. */
    struct clone_args args = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = entry->cgroup};
    pid_t pid = has_one_thread() ? syscall(SYS_clone3, &args, sizeof(args)) : -1;
    return pid < 0 ? fork_and_move(entry->cgroup) : pid;
}

/* Counting from the present CPU spreads jails over the machine. */
static int keep_cpus(unsigned count)
{
    cpu_set_t allowed, kept;
    CPU_ZERO(&kept);
    if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return -1;
    int first = sched_getcpu();
    for (int i = 0; i < CPU_SETSIZE && count; i++) {
        int cpu = (first + i + CPU_SETSIZE) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, &allowed)) {
            CPU_SET(cpu, &kept);
            count--;
        }
    }
    return sched_setaffinity(0, sizeof(kept), &kept);
}

static int lower_process_limit(uint64_t most)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NPROC, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_cur < most ? limit.rlim_cur : most;
    limit.rlim_max = limit.rlim_max < most ? limit.rlim_max : most;
    return setrlimit(RLIMIT_NPROC, &limit);
}

int limits_apply(const struct limits_entry *entry)
{
    if (entry->processes && lower_process_limit(entry->processes) < 0)
        return -1;
    return entry->cpus ? keep_cpus(entry->cpus) : 0;
}
