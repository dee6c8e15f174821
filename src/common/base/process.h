/* Running a program on the host and collecting what it prints. Never use it on anything that a jail
 * could have written. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct process_call {
    const char *const *argv;         /* argv[0] is looked up in PATH */
    const char *const *env;          /* NULL: cordon's own */
    const char *cwd;                 /* NULL: cordon's own */
    const struct buf *input;         /* NULL: nothing */
    struct buf *output;              /* NULL: dropped */
    struct buf *errors;              /* NULL: dropped */
    size_t max_output;               /* for each stream; 0: no limit */
    int64_t timeout_ms;              /* 0: none */
    int cancel_fd;                   /* the program gets SIGTERM once this is readable; or 0 */
    void (*progress)(void *context); /* if set, it is called whenever output has come */
    void *context;
};

/* Returns the exit status, 128+N for a signal; or -1 if the program could not be started (code
 * ENOENT if it is missing), ran out of time (ETIMEDOUT) or printed too much (EFBIG). */
int process_run(const struct process_call *call, struct error *err);

/* As fork(), but the child has a session of its own, and no signal that was sent to the caller's
 * process group before it got there has reached it. */
pid_t process_fork_apart(void);

/* Reaps a child and returns its status in the same form, or -1 with errno set. */
int process_wait(pid_t pid);

/* In a new user namespace, maps these ids of the one outside to themselves. It allocates nothing,
 * so the child of a process with threads may call it. */
int process_map_ids(uid_t user, gid_t group);
int process_map_ids_to_root(uid_t user, gid_t group);
