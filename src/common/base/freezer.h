/* The cgroup v2 freezer, by a cgroup's folder. Any process of the same user may use it. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct freezer {
    int release; /* closing it thaws; 0 when nothing is frozen */
    pid_t keeper;
};

#define AUTO_FREEZER CLEANUP(freezer_thaw) struct freezer

/* Returns once every process in the cgroup stands still. They go on at freezer_thaw(), or when the
 * caller dies. Callers take turns. On failure nothing stays frozen, and the code is ETIMEDOUT if
 * the deadline (see clock.h) passed, or ENOENT if the cgroup is gone. */
int freezer_freeze(const char *cgroup, int64_t deadline, struct freezer *out, struct error *err);
/* Takes a zeroed freezer too. */
void freezer_thaw(struct freezer *freezer);
