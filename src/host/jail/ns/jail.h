/* A running jail, seen from the host: namespaces around an init that mounts a plan, then starts and
 * reaps commands. It ends with the last process that uses it, which is the one that started it
 * unless others have joined.
 */
#pragma once

#include "common/wire/setup.h"
#include "host/jail/io/command.h"
#include "host/policy/policy.h"

struct jail;

struct jail_config {
    const struct policy *policy; /* this and the plan must outlive the jail */
    const struct jail_plan *plan;
    const char *store;               /* the absolute folder that holds the layers */
    const struct jail_stack *stacks; /* one for each of the plan's volumes */
    const char *cache_dir;           /* for the compiled filter; made when needed */
    int lock_fd;                     /* kept open until no process of the jail is left, or -1 */
    const struct setup_landlock *landlock; /* if the plan has a root */
};

enum jail_end {
    JAIL_END_EXITED, /* by itself or by a signal */
    JAIL_END_NOT_STARTED,
    JAIL_END_TIMED_OUT,
    JAIL_END_CANCELLED,
    JAIL_END_LIMIT,
};

struct jail_result {
    enum jail_end end;
    int status; /* as `cordon run` exits: 128+N for a signal, 124, 126, 127 */
    /* For people, such as "out of memory: limit 512M", or NULL. The caller frees it. */
    char *reason;
};

/* Whether a command's output has the English text of EOVERFLOW. */
bool jail_tells_of_overflow(const char *output, size_t len);

/* Lets a jail make its namespaces while its plan is being made. It is the caller's, even on
 * failure. */
int jail_launch(const struct policy *policy, struct jail **out, struct error *err);
/* Returns once every mount is in place. `*jail` is NULL or from jail_launch(); a failure stops it.
 */
int jail_start(const struct jail_config *config, struct jail **jail, struct error *err);

/* Lets other processes join through a listening socket in `folder`, and hands each the file
 * `greeting`. */
int jail_listen(struct jail *jail, int socket, int folder, int greeting, struct error *err);
/* From jail_unmount_volumes() until this, those who want to join wait. */
int jail_listen_again(struct jail *jail, struct error *err);
/* Takes over a connection to that socket, and returns the greeting. Only `env` and `cwd` of the
 * plan count, and they may be filled in later. A jail that was joined has no limits to report. */
int jail_join(int connection, const struct jail_plan *plan, struct jail **out, struct error *err);
/* Returns 1 if others stay: this process's commands are then killed, and all that is left to do is
 * jail_stop(), which leaves the jail running. With 0, nobody can join any longer. */
int jail_leave(struct jail *jail, struct error *err);
/* How many other processes use the jail, or with `ever` how many have joined it. */
int jail_count_others(struct jail *jail, bool ever, struct error *err);
/* Adds the read-only binds of a plan to a jail whose own has kept a place for each. */
int jail_show(struct jail *jail, const struct jail_plan *more, struct error *err);
/* Returns the tree of the volume at `target`, as commands see it. */
int jail_open_volume(struct jail *jail, const char *target, struct error *err);
/* Of the jail's init; 0 in a jail that was joined. */
pid_t jail_pid(const struct jail *jail);

/* See wire/mark.h. It is 0 in a jail that has namespaces, or was joined. */
uint64_t jail_mark(const struct jail *jail);

/* Runs a command until its first process ends, without waiting for children that it left behind. A
 * timeout or a cancellation kills all its descendants and no other command's. Returns -1 only when
 * the jail itself failed. */
int jail_run(struct jail *jail, const struct jail_command *command, struct jail_result *result,
             struct error *err);

/* How many processes there are besides cordon's own. */
int jail_count_processes(struct jail *jail, struct error *err);
/* Returns the jail's /proc. */
int jail_open_proc(struct jail *jail, struct error *err);
/* Sends SIGTERM to them all. */
int jail_terminate_processes(struct jail *jail, struct error *err);
/* Kills them all and returns how many there were, once they are gone. */
int jail_end_processes(struct jail *jail, struct error *err);

/* With no process running, takes the volumes away, so that nothing can write to their upper layers;
 * and puts them back with new stacks and a fresh view of the host. /tmp and the network stay. The
 * code is EBUSY if the jail has processes or other users. */
int jail_unmount_volumes(struct jail *jail, struct error *err);
int jail_mount_volumes(struct jail *jail, const struct jail_stack *stacks, struct error *err);

/* For a jail whose plan has a root, in the place of mounting. No command runs before it. */
int jail_grant(struct jail *jail, const struct setup_grants *grants, struct error *err);

/* Counts towards the disk limit what was written for the jail outside its upper layers, such as a
 * snapshot's copy of them. */
void jail_add_disk_use(struct jail *jail, int64_t bytes);

/* The folder of the cgroup that holds the commands, or NULL if there is none. */
const char *jail_cgroup(const struct jail *jail);

/* Returns a socket for cover_send(). The jail ends when its last copy is closed, since nothing
 * would hide a new secret any more. */
int jail_open_covers(struct jail *jail, struct error *err);

/* Descriptors of the jail's user and network namespaces, for whoever serves its loopback. */
int jail_open_network(struct jail *jail, int *user_ns, int *net_ns, struct error *err);

/* Whether, by the kernel's counters, a command has probably looked up a name in vain or dialled an
 * address outside. */
bool jail_sought_network(const struct jail *jail);

/* Adds the lines of --stats for the last command. */
void jail_report(const struct jail *jail, struct buf *out);

/* Optional before jail_stop(): lets the kernel take the jail down while the caller goes on. On
 * return, no process is left that could write to its layers. Takes NULL. */
void jail_halt(struct jail *jail);
/* Ends the jail, waits until its mounts are gone, and frees it. Takes NULL. */
void jail_stop(struct jail *jail);
