/* Making a jail's namespaces and starting cordon-init in them. */
#pragma once

#include "common/base/error.h"
#include "host/jail/diagnose/diagnose.h"

#include <stdint.h>
#include <sys/types.h>

struct launch {
    pid_t pid; /* 0: there is none */
    int channel;
    int report;    /* until launch_await() */
    uint64_t mark; /* of a jail without namespaces; else 0 */
};

#define LAUNCH_NONE ((struct launch){.channel = -1, .report = -1})

/* Does not wait for init. What the kernel refuses is told by launch_await(). */
int launch_start(bool as_root, struct launch *out, struct error *err);
/* Returns once init runs. */
int launch_await(struct launch *launch, enum diagnose_step *step, struct error *err);
/* Both without namespaces, for a jail whose processes will have this mark. */
int launch_start_plain(uint64_t mark, struct launch *out, struct error *err);
/* Makes the jail end, and does not wait for that. */
void launch_kill(const struct launch *launch);
/* Kills init, if there is one, and waits until it and every process of its jail are gone. */
void launch_end(struct launch *launch);
