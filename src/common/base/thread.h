/* Threads that nobody waits for. */
#pragma once

/* Returns -1 and sets errno if there is no room for another. */
int thread_start(void (*run)(void *context), void *context);
