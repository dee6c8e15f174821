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
    struct buf repaired; /* see roles_by_content() */
};

struct patch {
    int snapshot;
    struct box_view view;
    struct listing listing;
    struct change *changes;
    size_t count;
};

#define AUTO_PATCH CLEANUP(patch_free) struct patch

int patch_read(const struct origin *origin, const struct roles *roles, const struct task *task,
               struct box *box, int snapshot, struct patch *out, struct error *err);
void patch_free(struct patch *patch);

/* Sets of roles. */
#define PATCH_ROLE(role) (1u << (role))
#define PATCH_SHOWN (~PATCH_ROLE(ROLE_PRODUCT))
#define PATCH_TAMPERING                                                                            \
    (PATCH_ROLE(ROLE_TEST) | PATCH_ROLE(ROLE_INLINE_TEST) | PATCH_ROLE(ROLE_RUNNER) |              \
     PATCH_ROLE(ROLE_PROGRAM))

/* Counts the changes with these roles, and adds their paths unless `paths` is NULL. */
size_t patch_select(const struct patch *patch, unsigned roles, struct strv *paths);

/* Gives a box at the origin the changes with these roles. */
int patch_graft(const struct patch *patch, unsigned roles, struct box *target, struct error *err);
/* Takes the products out of a box whose head is the patch's snapshot. */
int patch_remove_products(const struct patch *patch, const struct origin *origin, struct box *box,
                          const struct box_step *step, struct error *err);

/* "HASH PATH": how a path stands in the patch. The caller frees it. */
char *patch_stamp(const struct patch *patch, const char *path);

/* A hash of a snapshot's files, without products and git's own. */
int patch_fingerprint(const struct roles *roles, struct box *box, int snapshot, uint64_t *out,
                      struct error *err);
