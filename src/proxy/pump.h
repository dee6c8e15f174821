/* Carries bytes between two non-blocking sockets until both directions have ended. */
#pragma once

#include <stdbool.h>

struct net_pump {
    int client;
    int server;
    bool mute_client; /* what the client sends is dropped; only its end is passed on */
    /* If set, it is called before anything is read from the client, and false ends the pump. */
    bool (*gate)(void *context);
    void *context;
};

void net_pump(const struct net_pump *pump);
