/* Runs the set-up and the checks, each in a jail of its own that shares nothing with the model's:
 * no process, no /tmp, no network and no tool cache. */
#pragma once

#include "agent/loop/session.h"

/* The state to check. */
struct check_run_plan {
    const char *stage; /* for the events */
    bool from_origin;  /* the origin with the set-up run again; else the box's `snapshot` */
    int snapshot;
    unsigned roles; /* the changes of the session's patch to add to the origin */
};

struct check_run {
    const char *stage;
    struct box *fork; /* a throwaway */
    struct runner runner;
    struct test_counts *counts; /* for each check that ran */
    struct score score;
    const char *failed; /* the command that failed first, a set-up's perhaps; or NULL */
    struct run failure;
};

#define AUTO_CHECK_RUN CLEANUP(check_run_free) struct check_run

/* Leaves the jail for the checks running, unless the set-up failed. */
int check_run_begin(struct session *session, const struct check_run_plan *plan,
                    struct check_run *check_run, struct error *err);
/* Returns the check's exit status. */
int check_run_check(struct session *session, struct check_run *check_run, size_t index,
                    struct error *err);
/* Ends the jail, so that the fork's head holds what the checks wrote. */
int check_run_end(struct check_run *check_run, struct error *err);
/* Begins, and runs the checks up to the first that fails. */
int check_run_command(struct session *session, const struct check_run_plan *plan,
                      struct check_run *check_run, struct error *err);
void check_run_free(struct check_run *check_run);

/* Runs the set-up in the session's own box, and notes what it left in the patch. Returns how many
 * of the model's processes that ended; `check_run` tells whether it failed. */
int check_run_set_up_box(struct session *session, struct check_run *check_run, struct error *err);
/* Whether the manifests in the session's patch are other than the set-up last saw. */
bool check_run_setup_is_stale(const struct session *session);
