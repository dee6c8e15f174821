/* From a step of a jail's start that failed to its cause and the smallest fix. */
#pragma once

#include "common/base/error.h"
#include "common/wire/step.h"

/* Call on the host, with `err` holding what failed and its errno. Where the cause can be found, it
 * is added to the message and the hint becomes the fix. `store` is the folder that holds the
 * layers, or NULL. Returns -1. */
int diagnose_failure(enum diagnose_step step, const char *store, struct error *err);

/* Fails, with cause and fix, if layers kept in the existing folder `store` would misbehave although
 * an overlay mounts, as on tmpfs before Linux 6.6. On the usual file systems this costs next to
 * nothing; any other gets one trial. */
int diagnose_store(const char *store, struct error *err);

/* Takes one step for real, after those that it needs, in namespaces that end with it. A failure
 * comes diagnosed. Only DIAGNOSE_OVERLAY needs `store`, an existing folder: it changes files
 * through layers kept there, and checks what a second mount shows. */
int diagnose_try(enum diagnose_step step, const char *store, struct error *err);

/* Fails, with cause and fix, if something outside holds the one seccomp listener that a process can
 * have. A jail then starts, but cannot rename the host's folders. */
int diagnose_listener(struct error *err);

/* For a step that cannot be tried because an earlier one failed: fails if it plainly would too. */
int diagnose_foresee(enum diagnose_step step, const char *store, struct error *err);
/* The step that must work before this one can be tried, or DIAGNOSE_OTHER. */
enum diagnose_step diagnose_needs(enum diagnose_step step);
