/* Starting one of cordon's helper programs afresh, with none of cordon's memory and only the
 * descriptors and variables that it is given. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

#include <sys/types.h>

/* Where a helper finds its end of the channel, and a pidfd of the jail's init. It serves until init
 * ends, which may be after the cordon that started it. Its other descriptors follow. */
enum { HELPER_CHANNEL_FD = 3, HELPER_INIT_FD, HELPER_MORE_FDS };

struct helper {
    const char *name;
    pid_t init;
    const int *fds;
    size_t fd_count;
    const char *const *variables; /* names, ending in NULL; or NULL */
};

/* Returns cordon's end of the channel. The helper has a session of its own, so the terminal's
 * signals do not end it ahead of the jail. */
int helper_start(const struct helper *helper, pid_t *pid, struct error *err);

/* For a helper's main(): closes all but those two and `fd_count` more. Returns false, having said
 * so, if it was run by hand. */
bool helper_begin(size_t fd_count);

/* Adds NAME=VALUE for each of `names` that is set, and for what any program needs to load. */
void helper_environment(const char *const *names, struct strv *env);
