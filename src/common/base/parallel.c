#include "common/base/parallel.h"

#include "common/base/alloc.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { WORKERS_MAX = 32 };

struct job {
    size_t count;
    atomic_size_t next;
    atomic_size_t workers;
    void (*work)(void *data, size_t index, size_t worker);
    void *data;
};

size_t parallel_worker_count(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return WORKERS_MAX;
    size_t count = (size_t)CPU_COUNT(&cpus);
    return count < WORKERS_MAX ? count : WORKERS_MAX;
}

static void *serve(void *data)
{
    struct job *job = data;
    size_t worker = atomic_fetch_add(&job->workers, 1);
    for (size_t index; (index = atomic_fetch_add(&job->next, 1)) < job->count;)
        job->work(job->data, index, worker);
    return NULL;
}

void parallel_for_each(size_t count, void (*work)(void *data, size_t index, size_t worker),
                       void *data)
{
    struct job job = {.count = count, .work = work, .data = data};
    pthread_t threads[WORKERS_MAX];
    size_t wanted = parallel_worker_count(), started = 0;
    /* Under a limit on processes, fewer threads do the same work. */
    while (started + 1 < wanted && started + 1 < count &&
           pthread_create(&threads[started], NULL, serve, &job) == 0)
        started++;
    serve(&job);
    while (started)
        pthread_join(threads[--started], NULL);
}
