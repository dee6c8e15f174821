/* A state to run checks on: a throwaway box, with a jail that shares no process, /tmp, network or
 * tool cache with any other. */
#pragma once

#include "agent/checks/run.h"
#include "agent/verify/verifier.h"

/* All but the last are the starting state plus a part of the verifier's patch. */
enum stage_kind {
    STAGE_BASELINE,
    STAGE_DEPENDENCIES,
    STAGE_PATCH,
    STAGE_ORIGINAL_TESTS,    /* without its changes to tests and to how they are run */
    STAGE_ORIGINAL_SETTINGS, /* the same, but with the files whose tests are known by name */
    STAGE_NEW_TESTS,         /* only its tests */
    STAGE_NEW_SETTINGS,      /* and its changes to how they are run */
    STAGE_PRESENT,           /* everything in the patch's box */
};

struct stage {
    struct verifier *verifier;
    enum stage_kind kind;
    bool again; /* the checks have run on this state before; set it before opening */
    struct box *fork;
    struct runner runner;
    struct strv volumes;
    size_t reached;     /* the checks before this one have had their turn */
    char *failed_setup; /* the command, or NULL */
    struct run setup_failure;
};

#define AUTO_STAGE CLEANUP(stage_free) struct stage

/* Starts from the verifier's prepared states; see setup.h. */
int stage_open(struct verifier *verifier, enum stage_kind kind, struct stage *out,
               struct error *err);
/* Starts from a snapshot, and leaves the set-up to the caller. */
int stage_open_at(struct verifier *verifier, enum stage_kind kind, struct box *box, int snapshot,
                  const struct policy *policy, struct stage *out, struct error *err);
/* Runs commands up to the first that fails, and ends the jail. */
int stage_set_up(struct stage *stage, const struct strv *commands, struct error *err);

/* Runs a check, after those before it that it may depend on. It takes only the choice of tests from
 * `request`, which may be NULL. After a failed set-up, each check fails as that did. */
int stage_run(struct stage *stage, size_t index, const struct check_request *request,
              struct results *out, struct error *err);

/* Ends the jail, so that the fork's head holds what was written. */
int stage_close(struct stage *stage, struct error *err);
void stage_free(struct stage *stage);

/* How many of the patch's changes this kind of stage has, in whole or in part. */
size_t stage_count_changes(const struct verifier *verifier, enum stage_kind kind);
