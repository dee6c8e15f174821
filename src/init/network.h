/* The jail's network namespace, which has only a loopback. Making one is the slowest single step of
 * a start, so a thread does it while init waits for its plan. */
#pragma once

#include "common/base/error.h"

#include <pthread.h>

struct network_maker {
    pthread_t thread;
    bool threaded;
    int socket; /* in the new namespace, or -1 */
    bool has_namespace;
    int code;
};

void network_maker_start(struct network_maker *maker);
/* Moves init into the namespace. */
int network_maker_finish(struct network_maker *maker, struct error *err);
