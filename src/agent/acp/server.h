/* Version 1 of the Agent Client Protocol, on standard input and output. It never calls the client's
 * file or terminal methods, which act on the host. */
#pragma once

#include "agent/acp/thread.h"

/* Runs a thread's engine, in a process of its own: see link_engine. */
typedef int server_engine(const void *context, const struct thread *thread, int cancel_fd);

/* Serves until the input ends. */
int server_run(server_engine *engine, const void *context, struct error *err);
