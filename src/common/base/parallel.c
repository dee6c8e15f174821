#include "common/base/parallel.h"

#include "common/base/alloc.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WORKERS_MAX = 32 };

struct job {
    size_t count;
    atomic_size_t next;
    atomic_size_t workers;
    void (*work)(void *data, size_t index, size_t worker);
    void *data;
    long ids[WORKERS_MAX]; /* of the threads, by worker */
};

size_t parallel_worker_count(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return WORKERS_MAX;
    size_t count = (size_t)CPU_COUNT(&cpus);
    return count < WORKERS_MAX ? count : WORKERS_MAX;
}

static void take_turns(struct job *job, size_t worker)
{
    for (size_t index; (index = atomic_fetch_add(&job->next, 1)) < job->count;)
        job->work(job->data, index, worker);
}

static void *serve(void *data)
{
    struct job *job = data;
    size_t worker = atomic_fetch_add(&job->workers, 1);
    job->ids[worker] = syscall(SYS_gettid);
    take_turns(job, worker);
    return NULL;
}

void parallel_for_each(size_t count, void (*work)(void *data, size_t index, size_t worker),
                       void *data)
{
    struct job job = {.count = count, .workers = 1, .work = work, .data = data};
    pthread_t threads[WORKERS_MAX];
    size_t wanted = parallel_worker_count(), started = 0;
    /* Under a limit on processes, fewer threads do the same work. */
    while (started + 1 < wanted && started + 1 < count &&
           pthread_create(&threads[started], NULL, serve, &job) == 0)
        started++;
    take_turns(&job, 0);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    /* A thread lasts for a moment after it has been joined, and unshare() would refuse. */
    for (size_t worker = 1; worker <= started; worker++)
        while (syscall(SYS_tgkill, getpid(), job.ids[worker], 0) == 0)
            sched_yield();
}
