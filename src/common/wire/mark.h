/* Telling a jail's processes from the host's without a PID namespace. Each command gets a number as
 * its hard RLIMIT_LOCKS, which the kernel has ignored since Linux 2.4. Its descendants inherit the
 * number, and their filter lets none of them change it. */
#pragma once

#include "common/base/strv.h"

#include <stdint.h>
#include <sys/types.h>

/* The mark of a new jail. It stands for all of that jail's commands. */
uint64_t mark_new(void);
/* The mark of one of them. */
uint64_t mark_command(uint64_t jail, uint64_t serial);
/* Returns -1 and sets errno. */
int mark_self(uint64_t mark);

/* The id may be a thread's. */
bool mark_is_on(uint64_t mark, pid_t pid);
/* Adds the ids of the processes with the mark, zombies included. */
void mark_list(uint64_t mark, struct strv *pids);
/* Signals a process only if it has the mark. Returns 1, or 0 if it has ended, or -1 and errno. */
int mark_signal(uint64_t mark, pid_t pid, int number);
/* For SIGSTOP, SIGCONT and SIGKILL. It goes on until no new process turns up. */
void mark_signal_all(uint64_t mark, int number);
/* Returns once they have all ended, or after some seconds if the kernel holds one back. */
void mark_kill_all(uint64_t mark);
