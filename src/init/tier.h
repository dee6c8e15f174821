/* What init does differently in each tier. Clients, commands, terminals and messages are shared. */
#pragma once

#include "common/wire/cover.h"
#include "init/client.h"
#include "init/spawn.h"

struct init;

struct init_tier {
    /* Each reads the rest of its request: see CHANNEL_SETUP and CHANNEL_MOUNT. */
    int (*set_up)(struct init *init, struct channel_message *request, enum diagnose_step *step,
                  struct error *err);
    int (*mount)(struct init *init, struct channel_message *request, enum diagnose_step *step,
                 struct error *err);
    /* No process is left. */
    int (*unmount)(struct init *init, struct error *err);
    /* Takes the content of `cover` over. */
    int (*cover)(struct init *init, struct jail_cover *cover, struct error *err);
    /* For the handles from CHANNEL_PROC to CHANNEL_SEGMENTS. Returns -1 and sets errno. */
    int (*open)(struct init *init, enum channel_handle handle);
    /* Optional: the tree of the volume at `target` as commands see it, which with `renew` first
     * looks again at the host. Returns -1 and sets errno, as does the next. */
    int (*open_volume)(struct init *init, const char *target, bool renew);
    /* Optional: shows a path of the host's read-only, at a place that the plan has kept for it. */
    int (*show)(struct init *init, const char *target, const char *source);

    /* As spawn_command(). The child and its descendants get a mark that is the client's. */
    pid_t (*spawn)(struct init *init, struct client *client, struct setup_command *command);
    /* Takes a command's seccomp listener over. */
    void (*listen)(struct init *init, int fd);
    /* Zombies that init could reap count too. */
    int (*count)(struct init *init);
    /* Signals the processes with the client's mark, or with NULL all of them. After SIGKILL, none
     * of them can make another. */
    void (*signal)(struct init *init, const struct client *client, int number);
    /* Optional: called last, once no process is left. */
    void (*end)(struct init *init);

    const char *ptmx;
};

extern const struct init_tier init_namespaces, init_landlock;
