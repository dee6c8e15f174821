/* From a step of a jail's start that failed to its cause and the smallest fix. */
#pragma once

#include "base/error.h"

/* In the order in which a jail takes them. */
enum diagnose_step {
    DIAGNOSE_OTHER,
    DIAGNOSE_NAMESPACES, /* clone or unshare */
    DIAGNOSE_ID_MAP,
    DIAGNOSE_MOUNT, /* propagation, tmpfs, binds, devpts */
    DIAGNOSE_OVERLAY,
    DIAGNOSE_PROC,
    DIAGNOSE_PIVOT,
    DIAGNOSE_NETWORK, /* loopback and the host name */
    DIAGNOSE_FILTER,
};

/* Call on the host, with `err` holding what failed and its errno. Where the cause can be found, it
 * is added to the message and the hint becomes the fix. `store` is the folder that holds the
 * layers, or NULL. Returns -1. */
int diagnose_failure(enum diagnose_step step, const char *store, struct error *err);

/* Fails, with cause and fix, if layers kept in the existing folder `store` would misbehave although
 * an overlay mounts, as on tmpfs before Linux 6.6. It costs one system call where all is well. */
int diagnose_store(const char *store, struct error *err);
