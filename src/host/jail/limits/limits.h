/* Limits on what a jail's commands use: held by cgroup v2 where it can be had, else by rlimits and
 * by a process on the host that watches them. */
#pragma once

#include "common/base/buf.h"
#include "common/wire/setup.h"
#include "host/policy/policy.h"

#include <sys/resource.h>
#include <sys/types.h>

struct limits;

/* Call before the jail's init is made: cordon itself may move to another cgroup. Fails if a limit
 * that was asked for cannot be enforced. `wanted` must outlive the result. */
int limits_open(const struct policy_limits *wanted, bool has_namespaces, struct limits **out,
                struct error *err);
/* Call once the jail's processes are gone. Takes NULL. */
void limits_close(struct limits *limits);

/* The folder of the cgroup that holds the commands, or NULL. */
const char *limits_cgroup(const struct limits *limits);

struct limits_entry limits_entry(const struct limits *limits);

/* Adds the mounts through which runtimes such as Node and the JVM learn how much they may use. */
void limits_add_mounts(const struct limits *limits, struct jail_plan *plan);

/* Starts cordon-watch if a limit needs it. It then waits for limits_watch().
 */
int limits_start_watcher(struct limits *limits, pid_t init, struct error *err);
bool limits_has_watcher(const struct limits *limits);
/* The watcher kills by itself, and also works between commands. The descriptors are borrowed: the
 * jail's /proc, its user namespace and its list of System V segments. A jail without
 * namespaces has a mark. */
int limits_watch(struct limits *limits, const struct jail_plan *plan, uint64_t mark, int proc,
                 int user_ns, int segments, struct error *err);

/* For a jail that outlives this process: limits_close() then leaves the watcher and the cgroup. */
void limits_let_go(struct limits *limits);

/* Names the absolute folders whose growth counts as disk use. Call it when the volumes are mounted,
 * with their upper layers; and with NULL once they are unmounted. */
void limits_set_layers(struct limits *limits, const struct strv *uppers);
/* Counts bytes that were written on the jail's behalf outside those folders. */
void limits_add_disk_use(struct limits *limits, int64_t bytes);

/* Fails if no further command may start: the watcher has gone, or the disk limit is used up. */
int limits_admit(struct limits *limits, struct error *err);

/* Call when a command has ended. Returns what a limit did since the last call, such as "out of
 * memory: limit 512M", for the caller to free; or NULL. */
char *limits_explain(struct limits *limits);

/* Adds the lines of --stats: time, CPU, peak memory, and how each limit is held. `usage` is the
 * command's, from wait4(), and counts where there is no cgroup. Call it before limits_close(). */
void limits_report(const struct limits *limits, int64_t elapsed_ms, const struct rusage *usage,
                   struct buf *out);

/* How one limit stands. */
struct limits_status {
    const char *name;     /* "memory", "cpus", "pids" or "disk" */
    char *value;          /* "512M", or NULL if there is no limit */
    const char *method;   /* "cgroup", "rlimit", "watch", "affinity" or "none" */
    const char *how;      /* the same for people */
    bool enforced;        /* a limit that is asked for is accepted without --best-effort */
    struct error problem; /* if it is not enforced: why, and the fix */
};

enum { LIMITS_COUNT = 4 };

/* An array of LIMITS_COUNT. */
const struct limits_status *limits_status(const struct limits *limits);
/* Where the cgroup came from; or NULL, and then `*problem` says why there is none. */
const char *limits_cgroup_origin(const struct limits *limits, const struct error **problem);
