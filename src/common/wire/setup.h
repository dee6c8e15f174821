/* What init is told about its jail and its commands, and the form in which that crosses the
 * channel. Init starts from a fresh program image, so this is all that it ever knows. */
#pragma once

#include "common/wire/bpf.h"
#include "common/wire/channel.h"
#include "common/wire/plan.h"
#include "common/wire/step.h"

/* What a command's first process needs: plain data and one descriptor, which stays the limits'. */
struct limits_entry {
    int cgroup;         /* a folder, close-on-exec; or -1 */
    uint64_t processes; /* for RLIMIT_NPROC; 0: none */
    unsigned cpus;      /* how many CPUs to run on; 0: all */
};

/* What init must know of a jail whose plan has a `root`. */
struct setup_landlock {
    uint64_t mark;        /* see mark.h */
    char *tmp;            /* a folder that init removes at the end */
    struct strv writable; /* these paths, and all below them, are the jail's own */
    struct strv env;      /* NAME=VALUE for every command; NAME+=VALUE adds to a list of paths */
    int lock;             /* only held */
};

/* The body of such a jail's CHANNEL_MOUNT: what else its commands may use. */
struct setup_grants {
    struct strv readable;
    struct strv listable;
};

void setup_put_grants(struct buf *body, const struct setup_grants *grants);
void setup_get_grants(struct channel_message *message, struct setup_grants *out);
void setup_free_grants(struct setup_grants *grants);

/* The body of CHANNEL_SETUP, followed by the stacks unless the plan has a root. Its descriptors are
 * only held: one that becomes readable when the host's process ends, the lock and the commands'
 * cgroup. Each may be -1. */
struct setup {
    struct jail_plan plan; /* only the mounts, the volumes and the root */
    char *store;
    struct filter filter;
    struct limits_entry limits;
    int host;
    int lock;
    struct setup_landlock landlock;
};

/* Fills `fds`, which has room for CHANNEL_MAX_FDS, and returns how many there are. */
size_t setup_put(struct buf *body, const struct setup *setup, int *fds);
/* What this makes lasts for as long as init. */
void setup_get(struct channel_message *message, struct setup *out);

void setup_put_stacks(struct buf *body, const struct jail_stack *stacks, size_t count);
struct jail_stack *setup_get_stacks(struct channel_message *message, size_t count);
void setup_free_stacks(struct jail_stack *stacks, size_t count);

enum setup_flags {
    SETUP_JOB = 1,         /* a job in init's session, which can be stopped; else its own session */
    SETUP_TERMINAL = 2,    /* the pty that was last opened controls it */
    SETUP_LOG_REFUSED = 4, /* the host is told of each refused system call */
    SETUP_ALL_FLAGS = 7,
};

/* The body of CHANNEL_SPAWN. A stream of -1 is /dev/null. */
struct setup_command {
    struct strv argv;
    struct strv env;
    char *cwd;
    int flags;
    mode_t umask;
    int64_t timeout_ms;
    int streams[3];
    /* A pipe that ends unused if the command starts; else it gets a struct setup_failure. */
    int report;
};

/* Why a command did not start. The reason follows, as text. */
struct setup_failure {
    uint8_t status; /* as `cordon run` exits */
    uint8_t step;   /* an enum diagnose_step; DIAGNOSE_OTHER if the jail itself is sound */
    uint16_t code;  /* an errno */
};

size_t setup_put_command(struct buf *body, const struct setup_command *command, int *fds);
void setup_get_command(struct channel_message *message, struct setup_command *out);
/* Closes the descriptors too. */
void setup_free_command(struct setup_command *command);
