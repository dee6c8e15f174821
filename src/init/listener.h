/* Answering the system calls that the commands' seccomp filters hand to init. A rename of a folder
 * is carried out by move_folder(); any other goes on unchanged. This is a convenience and no guard:
 * init does nothing here that the command could not do itself. */
#pragma once

#include "common/wire/bpf.h"

#include <pthread.h>
#include <stdatomic.h>

struct listener_job;

/* Starts as {0}. */
struct listener {
    const struct filter *filter;
    struct listener_job *jobs; /* renames under way, each in a thread so that init stays awake */
    pthread_mutex_t turn;
    atomic_bool cancelled;
    /* Before Linux 5.19 a signal can restart a call while init carries it out. */
    struct seccomp_notif unanswered;
};

/* Call once for each new descriptor. */
void listener_prepare(int fd);
/* Answers one call. Returns true if the filter refused it, and then fills `refused`. */
bool listener_serve(struct listener *listener, int fd, struct seccomp_data *refused);
bool listener_is_busy(const struct listener *listener);
/* Returns once no rename is under way. Those that can still be undone are. */
void listener_settle(struct listener *listener);
