/* Getting short work onto a second CPU. A scheduler that saves power keeps a new task on its
 * parent's CPU until the two have been busy for longer than a jail takes to start. These are only
 * nudges: the task may afterwards run on every CPU that its parent may. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

/* How many CPUs this thread may use besides its own. */
int cpu_count_spare(void);
/* Moves a child, or with 0 the calling thread, off the CPU that the caller is on. */
void cpu_move_away(pid_t pid);
/* As pthread_create(), with the thread moved likewise. */
int cpu_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
