/* cordon-init, the first process of a jail: its state, shared by its loop and its requests. */
#pragma once

#include "init/client.h"
#include "init/cover.h"
#include "init/listener.h"
#include "init/root.h"
#include "init/spawn.h"
#include "init/tier.h"

/* A descriptor that init attends to until it hangs up. */
struct init_source {
    int fd;
    enum { INIT_LISTENER, INIT_DRAIN } kind;
};

struct init {
    struct setup setup;
    const struct init_tier *tier; /* NULL until the setup has come */
    bool is_mounted;
    struct root root; /* these two serve the namespace tier */
    struct covers covers;
    struct landlock *landlock;
    int signals; /* a signalfd; any signal but SIGCHLD that it gives ends the jail */
    int cover_socket;
    struct listener listener;
    struct client *clients;
    size_t client_count;
    int door; /* the socket on which clients join, or -1 */
    int door_folder;
    bool is_door_held; /* while the founder mounts the volumes anew */
    int greeting;      /* a file for them, or -1 */
    size_t join_count;
    struct init_source *sources;
    size_t source_count;
    int listeners[2]; /* a command sends its seccomp listener on the second */
};

/* requests.c */

/* Carries out one message from a client. Returns false if that client cannot go on. */
bool init_handle(struct init *init, struct client *client, struct channel_message *request);
/* Carries out one from the socket for covers. Returns false if the jail cannot go on. */
bool init_take_cover(struct init *init);
void init_close_door(struct init *init);
int init_malformed(struct error *err);

/* commands.c */

/* A failure is written to the command's report, and told as its exit. */
void init_start_command(struct init *init, struct client *client, struct setup_command *command);
/* Reaps children, and tells each client what became of its command. */
void init_reap(struct init *init, bool until_none);
/* Kills the client's last command and all that descends from it. */
void init_kill_command(struct init *init, struct client *client);
/* Likewise, and what its earlier commands have left running. */
void init_kill_client(struct init *init, struct client *client);
/* Returns how many processes there were, once they are gone. */
int init_end_processes(struct init *init);
size_t init_count_others(const struct init *init, const struct client *client);
