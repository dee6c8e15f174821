#include "base/cpu.h"

#include "base/fs.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>

/* Those that run or wait for a CPU now, the caller among them. */
static long count_runnable(void)
{
    AUTO_BUF text = {0};
    fs_read_file(AT_FDCWD, "/proc/loadavg", 256, &text, NULL);
    const char *field = buf_str(&text);
    for (int skipped = 0; field && skipped < 3; skipped++)
        field = strchr(field + !!skipped, ' ');
    return field ? strtol(field, NULL, 10) : 0;
}

int cpu_count_spare(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof(allowed), &allowed) < 0 ? 0 : CPU_COUNT(&allowed) - 1;
}

/* Behind a busy task, the one that is moved would wait for longer than it has work to do. */
static bool find_others(cpu_set_t *allowed, cpu_set_t *others)
{
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof(*allowed), allowed) < 0)
        return false;
    *others = *allowed;
    CPU_CLR(own, others);
    return CPU_COUNT(others) > 0 && count_runnable() <= CPU_COUNT(allowed);
}

void cpu_move_away(pid_t pid)
{
    cpu_set_t allowed, others;
    if (find_others(&allowed, &others) && sched_setaffinity(pid, sizeof(others), &others) == 0)
        sched_setaffinity(pid, sizeof(allowed), &allowed);
}

int cpu_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    cpu_set_t allowed, others;
    int code = pthread_create(thread, NULL, run, argument);
    if (!code && sched_getcpu() >= 0 && sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
        others = allowed;
        CPU_CLR(sched_getcpu(), &others);
        pthread_setaffinity_np(*thread, sizeof(others), &others);
    }
    return code;
}
