/* The part of the limits that runs inside the jail. */
#pragma once

#include "common/wire/setup.h"

/* fork(), with the child in the commands' cgroup. The caller must be in the
 * host's cgroup namespace; the child may then unshare its own. Returns -1 and sets errno. */
pid_t limits_fork(const struct limits_entry *entry);
/* In that child, inside the jail's user namespace. Returns -1 and sets errno. */
int limits_apply(const struct limits_entry *entry);
