/* Making a jail's namespaces and starting cordon-init in them. */
#pragma once

#include "base/error.h"
#include "jail/diagnose.h"

#include <sys/types.h>

struct launch {
    pid_t pid;
    int channel;
    int report; /* ends unused once init runs */
};

/* Returns without waiting for init to start. */
int launch_begin(struct launch *out, enum diagnose_step *step, struct error *err);
/* Waits until init runs, or has failed to. Either way the caller has a child to reap. */
int launch_finish(struct launch *launch, enum diagnose_step *step, struct error *err);
