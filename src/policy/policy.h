/* What a jail can see, reach and use: the shipped policy, the user's settings, the environment and
 * the flags, merged and validated. cordon-policy(5) describes the file. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/strv.h"

#include <stdint.h>

struct policy_limit {
    uint64_t value;   /* 0: none */
    unsigned percent; /* if not 0, the value is this share of the machine's */
    bool asked;       /* the user set it, so it is enforced or the run is refused */
};

struct policy_limits {
    struct policy_limit memory; /* bytes */
    struct policy_limit cpus;   /* thousandths of a CPU */
    struct policy_limit pids;
    struct policy_limit disk; /* bytes written to the box by one jail */
    struct policy_limit tmp;  /* bytes in each of /tmp and /dev/shm */
    int64_t timeout_ms;       /* 0: none */
    bool best_effort;
    char *cgroup; /* a delegated cgroup that the user named, or NULL */
};

struct policy {
    char *name;

    struct strv ro;
    struct strv cow;
    struct strv hide;
    struct strv show;
    struct strv env; /* NAME, a glob of names, or NAME=VALUE */

    struct strv allow;   /* HOST[:PORT], *.DOMAIN[:PORT] or @TOOL */
    struct strv forward; /* ports */
    struct strv publish;

    struct policy_limits limits;
    char *seccomp; /* the absolute path of an OCI profile */

    struct strv held;  /* globs that apply holds back */
    struct strv noted; /* globs that apply points out */
};

struct policy_request {
    const char *name;     /* from --policy, or NULL */
    const char *fallback; /* the shipped policy to use when nothing names one */
    const char *workspace;
    const char *cwd;    /* relative paths in `name` and `flags` start here */
    const cJSON *flags; /* the jail options in the form of a policy file, or NULL */
};

#define AUTO_POLICY CLEANUP(policy_free) struct policy

int policy_load(const struct policy_request *request, struct policy *out, struct error *err);
void policy_free(struct policy *policy);
