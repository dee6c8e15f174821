/* Making a jail's namespaces and starting cordon-init in them. */
#pragma once

#include "common/base/error.h"
#include "host/jail/diagnose/diagnose.h"

#include <sys/types.h>

struct launch {
    pid_t pid; /* 0: there is none */
    int channel;
};

#define LAUNCH_NONE ((struct launch){.channel = -1})

/* Returns once init runs. */
int launch_start(bool as_root, struct launch *out, enum diagnose_step *step, struct error *err);
/* Kills init, if there is one, and waits until it and every process of its jail are gone. */
void launch_end(struct launch *launch);
