/* The jail's processes, as init finds them in the jail's /proc. */
#pragma once

#include "common/base/alloc.h"

bool procs_any(void);
/* Zombies that init could reap count too. */
int procs_count(void);

/* The mark of the children that init makes from now on, which they and their descendants can
 * neither shed nor pass to others: their UTS namespace. With `renew`, no earlier process has it.
 * Returns its descriptor, or -1. */
int procs_mark(bool renew);
bool procs_any_marked(int mark);
/* Each returns once every process with the mark has been sent the signal. */
void procs_signal_marked(int mark, int number);
void procs_kill_marked(int mark);
