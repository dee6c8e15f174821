/* Carries bytes between two non-blocking sockets until both directions have ended. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Bulk goes through pipes, uncopied. Their pages count against a limit on all of the user's pipes,
 * so only this many are lent at a time, and only to directions that are busy. */
enum { NET_PIPES = 32 };

struct net_pump {
    int client;
    int server;
    bool mute_client; /* what the client sends is dropped; only its end is passed on */
    /* If set, it is called before anything is read from the client, and false ends the pump. */
    bool (*gate)(void *context);
    void *context;
    atomic_int *pipes_lent;
};

void net_pump(const struct net_pump *pump);
