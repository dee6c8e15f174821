/* Making a jail's namespaces and starting cordon-init in them. */
#pragma once

#include "common/base/error.h"
#include "host/jail/diagnose/diagnose.h"

#include <stdint.h>
#include <sys/types.h>

struct launch {
    pid_t pid; /* 0: there is none */
    int channel;
    uint64_t mark; /* of a jail without namespaces; else 0 */
};

#define LAUNCH_NONE ((struct launch){.channel = -1})

/* Returns once init runs. */
int launch_start(bool as_root, struct launch *out, enum diagnose_step *step, struct error *err);
/* The same without namespaces, for a jail whose processes will have this mark. */
int launch_start_plain(uint64_t mark, struct launch *out, struct error *err);
/* Makes the jail end, and does not wait for that. */
void launch_kill(const struct launch *launch);
/* Kills init, if there is one, and waits until it and every process of its jail are gone. */
void launch_end(struct launch *launch);
