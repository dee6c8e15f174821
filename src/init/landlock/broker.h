/* The broker: the threads of init that carry out, for the jail's own files, sockets and processes
 * alone, the system calls that Landlock does not judge. It has no privilege, and is outside the
 * commands' Landlock domain. */
#pragma once

#include "common/wire/setup.h"
#include "init/landlock/ports.h"

#include <pthread.h>

struct broker_segment {
    key_t key; /* as the jail knows it */
    int id;
    size_t size; /* 0 if the place is free */
    void *address;
};

struct broker {
    const struct setup *setup;
    int notices;          /* a socket on which init's loop takes messages for the host */
    pthread_mutex_t lock; /* for the rest */
    struct ports ports;
    struct broker_segment segments[64];
    bool sought_network;
};

/* Takes a command's seccomp listener over, and serves it for as long as a process uses it. */
void broker_attend(struct broker *broker, int listener);
/* Tells the host, once, that a command has tried to reach something outside. */
void broker_note_sought(struct broker *broker);
