/* Putting a command under its filter. */
#pragma once

#include "common/wire/bpf.h"

/* A process can have only one seccomp listener, so the filter carries it for every purpose. */
enum filter_notify {
    FILTER_NOTIFY_RENAMES = 1,  /* rename, renameat and renameat2, where the profile allows them */
    FILTER_NOTIFY_REFUSALS = 2, /* every call that would fail with an errno */
};

/* Sets no-new-privs and puts the calling thread under the filter. With `rules`, a program
 * that judges what the filter lets through, or with any `notify` flag, `*listener` is set,
 * close-on-exec; EBUSY then means that an outer sandbox holds the one listener. Returns -1 and sets
 * errno. */
int filter_install(const struct filter *filter, const struct buf *rules, int notify, int *listener);
