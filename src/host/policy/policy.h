/* What a jail can see, reach and use: the shipped policy, the user's settings, the environment and
 * the flags, merged and validated. cordon-policy(5) describes the file. */
#pragma once

#include "common/base/error.h"
#include "common/base/json.h"
#include "common/base/strv.h"
#include "host/policy/source.h"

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
    struct policy_limit disk;       /* bytes written to the box by one jail */
    struct policy_limit image_size; /* bytes that an image unpacks to */
    struct policy_limit tmp;        /* bytes in each of /tmp, /var/tmp and /dev/shm */
    int64_t timeout_ms;             /* 0: none */
    bool best_effort;
    char *cgroup; /* a delegated cgroup that the user named, or NULL */
};

/* The parts of the host that a jail gets without the user naming them. Each counts if it exists. */
struct policy_host {
    struct strv system;
    struct strv public_only; /* folders where root sees no more than everybody does */
    struct strv toolchains;
    struct strv path_roots;    /* PATH entries below these are toolchains too */
    struct strv install_marks; /* names beside a "bin" that make its parent an installation */
    struct strv never_whole;   /* folders that only the user can name */
    struct strv scratch; /* folders that are empty and writable, unless something else is there */
    struct strv dotfiles;
    struct strv credentials;
    struct strv scrub;        /* files that are shown without their credentials */
    struct strv secret_names; /* globs of the settings that hold credentials */
};

struct policy_git {
    struct strv keep;         /* globs of the user's own settings that a jail gets */
    struct strv drop;         /* globs of the settings that no jail gets */
    struct strv set;          /* KEY=VALUE */
    struct strv repositories; /* globs of further git folders whose settings are scrubbed */
};

/* A path is absolute, or starts with "~" or "$NAME". So does a glob, unless it is relative to the
 * workspace. */
struct policy {
    char *name;
    char *description;
    struct strv files; /* those that were read, in the order of merging */

    struct strv ro;
    struct strv cow;
    struct strv project_paths; /* those of the two that the project's file named, not the user */
    struct strv device;
    bool gpu;
    struct strv hide;
    struct strv hide_untracked; /* "!GLOB" is an exception; see policy_list_matches() */
    struct strv show;
    struct strv env;       /* NAME, a glob of names, either of them after "!", or NAME=VALUE */
    struct strv image_env; /* takes its place in an image */
    char *image;           /* see image_key.h; NULL leaves the choice to the box */
    bool as_root;
    char *workspace_at; /* a second path for the workspace, or NULL */
    struct policy_host host;
    struct policy_git git;

    struct strv allow;   /* HOST[:PORT], *.DOMAIN[:PORT] or @TOOL */
    struct strv forward; /* ports */
    struct strv publish;
    cJSON *relay; /* objects, or NULL */
    cJSON *guest;
    bool asks_for_hosts; /* no key: a person can allow a host, so refusals must name it */
    bool joins_any;      /* no key: a running jail is taken under whatever policy it has */

    char *tier; /* NULL if none was chosen */
    struct policy_limits limits;
    char *seccomp; /* the absolute path of an OCI profile */

    struct strv held;  /* globs that apply holds back */
    struct strv noted; /* globs that apply points out */

    cJSON *agent; /* the "agent" object of the settings, or NULL */
};

struct policy_request {
    const char *name;     /* as the user gave it for this run, or NULL */
    const char *fallback; /* the shipped policy to use when nothing names one */
    const char *workspace;
    const char *cwd;    /* relative paths in `name` and `flags` start here */
    const cJSON *flags; /* the jail options in the form of a policy file, or NULL */
    const struct policy_source *project; /* from policy_project_read(), or NULL */
};

#define AUTO_POLICY CLEANUP(policy_free) struct policy

int policy_load(const struct policy_request *request, struct policy *out, struct error *err);
/* One policy with those that it extends, and no settings, environment or flags. */
int policy_load_alone(const char *name, const char *fallback, const char *cwd, struct policy *out,
                      struct error *err);
/* Whether the user or cordon has a policy of this name. */
bool policy_exists(const char *name);
void policy_free(struct policy *policy);

/* Adds a command-line option, such as "best-effort", to an object of flags. Returns false if no key
 * goes by that name. */
bool policy_add_option(cJSON *flags, const char *option, const char *value);

/* The policy in the form of a file that extends nothing. The caller frees it. */
cJSON *policy_to_json(const struct policy *policy);

/* Whether a glob in the list matches `name` as fnmatch() does with `flags`, and no "!GLOB" after it
 * does. */
bool policy_list_matches(const struct strv *globs, const char *name, int flags);
