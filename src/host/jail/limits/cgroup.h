/* A cgroup v2 leaf for one jail's commands, made without root. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

#include <stdint.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

struct cgroup {
    char *path;         /* NULL: there is none */
    int fd;             /* the folder, locked for as long as it is in use */
    const char *origin; /* for people: where it came from */
    struct strv controllers;
};

/* Makes it below `named`, which may be "self"; with NULL, below cordon's own cgroup if that is
 * delegated, else in a new scope of the user's systemd. It has whichever of cpu, memory and pids
 * can be had. cordon may move to a leaf beside it. */
int cgroup_create(const char *named, struct cgroup *out, struct error *err);
/* Both take a zeroed cgroup too. One that is only closed goes at a later cordon's start. */
void cgroup_close(struct cgroup *cgroup);
void cgroup_remove(struct cgroup *cgroup);

/* The lowest memory limit among the cgroups around cordon, or UINT64_MAX. */
uint64_t cgroup_memory_ceiling(void);

/* Moves cordon to a new delegated scope of the user's systemd. */
int cgroup_enter_scope(struct error *err);
