#include "common/base/cpu.h"

#include "common/base/fs.h"

#include <fcntl.h>
#include <sched.h>

int cpu_count_spare(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof(allowed), &allowed) < 0 ? 0 : CPU_COUNT(&allowed) - 1;
}

bool cpu_has_idle(void)
{
    enum { RUNNABLE_FIELD = 3 };
    AUTO_BUF text = {0};
    AUTO_STRV fields = {0};
    fs_read_file(AT_FDCWD, "/proc/loadavg", 256, &text, NULL);
    strv_split(&fields, buf_str(&text), text.len, ' ');
    /* The caller is one of those that can run. */
    return fields.len > RUNNABLE_FIELD &&
           strtol(fields.items[RUNNABLE_FIELD], NULL, 10) <= cpu_count_spare();
}

static bool find_others(cpu_set_t *allowed, cpu_set_t *others)
{
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof(*allowed), allowed) < 0)
        return false;
    *others = *allowed;
    CPU_CLR(own, others);
    return CPU_COUNT(others) > 0;
}

void cpu_move_child(pid_t pid)
{
    cpu_set_t allowed, others;
    if (find_others(&allowed, &others) && sched_setaffinity(pid, sizeof(others), &others) == 0)
        sched_setaffinity(pid, sizeof(allowed), &allowed);
}

int cpu_start_thread(pthread_t *thread, bool away, void *(*run)(void *), void *argument)
{
    cpu_set_t allowed, others;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
#ifdef __GLIBC__
    /* Not afterwards: for a thread that has already ended, that would bind the caller. */
    if (away && find_others(&allowed, &others))
        pthread_attr_setaffinity_np(&attributes, sizeof(others), &others);
#endif
    int code = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return code;
}
