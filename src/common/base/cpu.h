/* Getting short work onto a second CPU. A scheduler that packs tasks keeps a new one on its
 * parent's CPU until the two have been busy for longer than a jail takes to start. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* How many CPUs this thread may use besides its own. */
int cpu_count_spare(void);
/* Whether one of them is idle. Behind a busy task, one that is moved waits longer than it works. */
bool cpu_has_idle(void);
/* Moves a child off the caller's CPU. Afterwards it may again run wherever the caller may. */
void cpu_move_child(pid_t pid);
/* As pthread_create(). With `away`, the thread stays off the CPU that the caller is on. */
int cpu_start_thread(pthread_t *thread, bool away, void *(*run)(void *), void *argument);
