/* The steps of a jail's start, by which init says where one failed. */
#pragma once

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
