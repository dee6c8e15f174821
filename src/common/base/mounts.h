/* Binds, mount flags and the mount table, for Linux 5.11 and later. These stand in for system
 * calls: they return -1 and set errno. */
#pragma once

#include "common/base/strv.h"

/* Adds MS_RDONLY, MS_NOSUID, MS_NODEV or MS_NOEXEC to the one mount at `path`. Safe after fork. */
int mounts_restrict(const char *path, unsigned long flags);
/* The same for that mount and all below it. */
int mounts_restrict_tree(const char *path, unsigned long flags);

/* Adds the mount points of this namespace that lie strictly below `folder`, parents first. */
int mounts_below(const char *folder, struct strv *points);
