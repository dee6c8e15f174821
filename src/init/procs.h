/* The jail's processes, as init finds them in the jail's /proc. */
#pragma once

#include "common/base/alloc.h"

bool procs_any(void);
/* Zombies that init could reap count too. */
int procs_count(void);

/* Gives the children that init makes from now on a mark that they and their descendants can neither
 * shed nor pass to others: a UTS namespace of their own. Returns its descriptor, or -1. */
int procs_new_mark(void);
/* Returns once every process with the mark has been sent SIGKILL. */
void procs_kill_marked(int mark);
