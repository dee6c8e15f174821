/* The signals that cordon takes in while a command runs in the foreground. */
#pragma once

#include "common/base/alloc.h"

#include <signal.h>

enum signals_action {
    SIGNALS_NONE,
    SIGNALS_TO_COMMAND,
    SIGNALS_TO_JOB, /* those that a terminal sends to a whole job */
    SIGNALS_SUSPEND,
    SIGNALS_RESIZE,
};

struct signals {
    int fd; /* readable when one has come; -1 if none are taken */
    sigset_t old_mask;
};

/* One that cordon was started ignoring, as under nohup, stays ignored. Returns -1 and sets errno.
 */
int signals_open(struct signals *signals);
enum signals_action signals_take(struct signals *signals, int *number);
/* Stops cordon, alone or with the rest of its job, and returns when it may go on. */
void signals_suspend(bool whole_job);
void signals_close(struct signals *signals);
