/* The commands' processes, as the jail's /proc shows them. */
#pragma once

#include "common/base/strv.h"

#include <stdint.h>
#include <sys/stat.h>

struct census_process {
    char *pid;
    uint64_t memory;
};

/* With a mark, `proc` is the host's. */
struct census_scope {
    int proc;
    uint64_t mark;
};

struct census {
    int proc; /* borrowed */
    struct census_process *items;
    size_t count;
    uint64_t memory;
    uint64_t tasks; /* as the kernel counts them: with threads and zombies */
};

#define AUTO_CENSUS CLEANUP(census_free) struct census

/* A page that processes share counts for each of them. */
struct census census_take(struct census_scope scope);
/* Divides such pages among them, which is slow. */
void census_count_shared_once(struct census *census);
void census_free(struct census *census);

/* Calls `visit` for each regular file that a process holds open and that has no name left. */
void census_visit_deleted(const struct census *census,
                          void (*visit)(void *context, const struct census_process *process,
                                        int file, const struct stat *st),
                          void *context);

void census_signal(int proc, const char *pid, int signal);
void census_kill_all(struct census_scope scope);
