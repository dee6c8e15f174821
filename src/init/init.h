/* cordon-init, the first process of a jail: its state, shared by its loop and its requests. */
#pragma once

#include "init/cover.h"
#include "init/listener.h"
#include "init/root.h"
#include "init/spawn.h"

#include <sys/resource.h>

/* A descriptor that init attends to until it hangs up. */
struct init_source {
    int fd;
    enum { INIT_LISTENER, INIT_DRAIN } kind;
};

/* The command that the host waits for. */
struct init_command {
    pid_t pid;        /* 0 if there is none */
    int mark;         /* see procs.h; -1 if every process in the jail descends from it */
    int64_t deadline; /* holds even while the host is suspended */
};

struct init {
    struct setup setup;
    struct root root;
    struct covers covers;
    int cover_socket;
    struct spawn_context spawn;
    struct listener listener;
    struct init_command command;
    struct init_source *sources;
    size_t source_count;
    int listeners; /* the other end of spawn.listeners */
    int pty;       /* the master of spawn.terminal */
    bool paused;
};

/* Carries out one message from the host. Returns false if the jail cannot go on. */
bool init_handle(struct init *init, struct channel_message *request);
/* The same for one that is waiting on the socket for covers. */
bool init_take_cover(struct init *init);

/* Reaps children, and tells the host what became of its command. */
void init_reap(struct init *init, bool until_none);
void init_tell_exit(const struct init *init, int status, const struct rusage *usage);
void init_kill_command(struct init *init);
/* Returns how many processes there were, once they are gone. */
int init_end_processes(struct init *init);
void init_add_source(struct init *init, struct init_source source);
/* Sends a message to the host. If that has gone, the loop will notice. */
void init_tell(enum channel_type type, const struct buf *body, int fd);
