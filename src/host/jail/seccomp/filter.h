/* The seccomp filter of a jail's commands: the fixed refusals, then an OCI profile. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

#include <linux/seccomp.h>

/* Plain bytes, so that it can cross a fork or a channel. */
struct filter {
    struct buf program; /* an array of struct sock_filter */
};

#define AUTO_FILTER CLEANUP(filter_free) struct filter

/* Reads the profile and takes its program from `cache_dir`, compiling it only if it is not there.
 * With a NULL or unusable `cache_dir` it is compiled each time. */
int filter_load(const char *profile, const char *cache_dir, struct filter *out, struct error *err);
void filter_free(struct filter *filter);

/* A process can have only one seccomp listener, so the filter carries it for every purpose. */
enum filter_notify {
    FILTER_NOTIFY_RENAMES = 1,  /* rename, renameat and renameat2, where the profile allows them */
    FILTER_NOTIFY_REFUSALS = 2, /* every call that would fail with an errno */
};

/* Sets no-new-privs and puts the calling thread under the filter. With any `notify` flag,
 * `*listener` is set, close-on-exec; EBUSY then means that an outer sandbox holds the one listener.
 * Returns -1 and sets errno. */
int filter_install(const struct filter *filter, int notify, int *listener);

/* For the listener: the errno with which this call must fail, or 0 if it may go on. */
int filter_refusal(const struct filter *filter, const struct seccomp_data *call);
/* One line for people on a refused call: its name, its errno and what would allow it. The caller
 * frees it. */
char *filter_describe(const struct filter *filter, const struct seccomp_data *call);
