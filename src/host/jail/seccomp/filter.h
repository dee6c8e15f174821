/* The seccomp filter of a jail's commands: the fixed refusals, then an OCI profile. */
#pragma once

#include "common/base/error.h"
#include "common/wire/bpf.h"

/* Reads the profile and takes its program from `cache_dir`, compiling it only if it is not there.
 * With a NULL or unusable `cache_dir` it is compiled each time. */
int filter_load(const char *profile, const char *cache_dir, struct filter *out, struct error *err);

/* One line for people on a refused call: its name, its errno and what would allow it. The caller
 * frees it. */
char *filter_describe(const struct filter *filter, const struct seccomp_data *call);

/* Makes the calls that change an owner or a user, or make a device, succeed and do nothing. */
void filter_feign_root(struct filter *filter);
