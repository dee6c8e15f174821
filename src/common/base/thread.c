#include "common/base/thread.h"

#include "common/base/alloc.h"

#include <errno.h>
#include <pthread.h>

/* Enough for getaddrinfo() and a TLS handshake, and small enough for thousands on 32 bits. */
enum { STACK_SIZE = 512 * 1024 };

struct job {
    void (*run)(void *context);
    void *context;
};

static void *run_job(void *argument)
{
    AUTO_FREE struct job *job = argument;
    job->run(job->context);
    return NULL;
}

int thread_start(void (*run)(void *context), void *context)
{
    struct job *job = xmalloc(sizeof(*job));
    *job = (struct job){run, context};
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int code = pthread_create(&thread, &attributes, run_job, job);
    pthread_attr_destroy(&attributes);
    if (code == 0)
        return 0;
    free(job);
    errno = code;
    return -1;
}
