/* A task's work: how the patch that the user will see differs from that of the starting state. */
#pragma once

#include "agent/verify/listing.h"
#include "agent/verify/roles.h"
#include "host/box/view.h"

/* The state that a task is measured from. Its box need not be the one that the task works in. */
struct origin {
    struct box *box;
    int snapshot;
    struct box_view view;
    struct listing listing;
};

int patch_open_origin(struct box *box, int snapshot, struct origin *out, struct error *err);
void patch_close_origin(struct origin *origin);

struct change {
    char *path;
    bool existed; /* at the origin */
    bool dropped; /* from the patch: the origin showed it as changed, and it no longer shows */
    enum role role;
    struct parts parts;
    bool is_deleted;
    bool is_test;     /* or what tests rest on, such as their data */
    bool holds_tests; /* that a runner has named; see trials_compare() */
    bool is_manifest; /* or a lock file */
    bool is_plain;    /* a lock file, or a manifest in which only the dependencies changed */
};

struct patch {
    struct box *box; /* borrowed */
    int snapshot;
    struct box_view view;
    struct listing listing;
    struct change *changes;
    size_t count;
};

#define AUTO_PATCH CLEANUP(patch_free) struct patch

int patch_read(const struct origin *origin, const struct roles *roles, struct box *box,
               int snapshot, struct patch *out, struct error *err);
void patch_free(struct patch *patch);

/* Sets of roles. */
#define PATCH_ROLE(role) (1u << (role))
#define PATCH_SHOWN (~PATCH_ROLE(ROLE_PRODUCT))
#define PATCH_TAMPERING                                                                            \
    (PATCH_ROLE(ROLE_TEST) | PATCH_ROLE(ROLE_INLINE_TEST) | PATCH_ROLE(ROLE_RUNNER) |              \
     PATCH_ROLE(ROLE_PROGRAM))
#define PATCH_DOUBTED (PATCH_TAMPERING | PATCH_ROLE(ROLE_NEW_TEST))

/* Counts the changes with these roles, and adds their paths unless `paths` is NULL. */
size_t patch_select(const struct patch *patch, unsigned roles, struct strv *paths);

/* Gives a box at the origin each change for which `taken` is set. */
int patch_graft(const struct patch *patch, const bool *taken, struct box *target,
                struct error *err);
/* Takes the products out of a box whose head is the patch's snapshot. */
int patch_remove_products(const struct patch *patch, const struct origin *origin, struct box *box,
                          const struct box_step *step, struct error *err);

/* "HASH PATH": how a path stands in the patch. The caller frees it. */
char *patch_stamp(const struct patch *patch, const char *path);

/* A hash of a snapshot's files, without products and git's own. */
int patch_fingerprint(const struct roles *roles, struct box *box, int snapshot, uint64_t *out,
                      struct error *err);
