/* Making a jail's namespaces and starting cordon-init in them. */
#pragma once

#include "common/base/error.h"
#include "host/jail/diagnose/diagnose.h"

#include <sys/types.h>

struct launch {
    pid_t pid; /* 0: there is none */
    int channel;
    int report;        /* ends unused once init runs */
    ino_t outer_users; /* the user namespace that it was launched from */
    bool spreads;      /* a CPU was idle, so the start is worth spreading over several */
};

#define LAUNCH_NONE ((struct launch){.channel = -1, .report = -1})

/* Returns without waiting for init to start. */
int launch_begin(struct launch *out, enum diagnose_step *step, struct error *err);
/* Waits until init runs, or has failed to. */
int launch_finish(struct launch *launch, enum diagnose_step *step, struct error *err);
/* Whether cordon has since moved to another user namespace, from which it cannot enter the jail's.
 */
bool launch_is_out_of_reach(const struct launch *launch);
/* Kills init, if there is one, and waits until it and every process of its jail are gone. */
void launch_end(struct launch *launch);
