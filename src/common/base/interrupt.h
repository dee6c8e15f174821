/* Ctrl-C and its like, as a descriptor that becomes readable and stays so. Children made by fork()
 * share it. */
#pragma once

#include "common/base/error.h"

/* Catches SIGINT, SIGTERM and SIGHUP, and returns the descriptor. A second SIGINT ends the process
 * at once. SIGPIPE no longer does. */
int interrupt_watch(struct error *err);
/* That descriptor again; 0 before interrupt_watch(). */
int interrupt_fd(void);
/* As if a signal had come; does nothing before interrupt_watch(). */
void interrupt_raise(void);
/* Takes 0 for no descriptor. */
bool interrupt_seen(int fd);
/* For a child that has closed its descriptors. */
void interrupt_forget(void);
