/* What verification works with. It needs no model, and changes no box but its own throwaways. */
#pragma once

#include "agent/events/report.h"
#include "agent/verify/patch.h"

/* The starting state with the set-up done, in a throwaway box. */
struct prepared {
    struct box *box;
    int snapshot;        /* as the set-up left it; the head also has the caches of the checks */
    struct strv volumes; /* the names of those that the set-up could write to */
    struct strv states;  /* hashes of the manifests that it stands for */
    char *failed;        /* the set-up's command that failed, or NULL */
    struct run failure;
};

struct verifier {
    /* These are borrowed. */
    struct criteria *criteria;
    const struct strv *instructions; /* the task, if there is one */
    const struct runner *runner;     /* gives the limits; its sandbox is not used */
    struct report *report;

    int64_t timeout_ms;
    struct policy check_policy, setup_policy; /* they borrow from the user's */
    bool privileged;                          /* the set-up reaches hosts that the checks do not */
    struct strv refused;                      /* for the runner's `ever_refused` */
    struct roles roles;
    struct origin origin;

    struct prepared base;
    struct prepared changed; /* with the patch's dependencies */
    enum { REBUILD_UNKNOWN, REBUILD_NEEDLESS, REBUILD_WORKS, REBUILD_IMPOSSIBLE } rebuild;
    bool shared;               /* `base` belongs to another process */
    bool patch_stops_service;  /* the last stage had the patch, and a service went down there */
    const struct patch *patch; /* while one is being judged */
};

#define AUTO_VERIFIER CLEANUP(verifier_free) struct verifier

/* The caller has set the borrowed members, or does so before any other call, and opens `origin`. */
int verifier_init(struct verifier *verifier, const struct policy *policy,
                  const struct criteria_options *options, struct error *err);
/* For a child process, which leaves its parent's handles alone. */
int verifier_reopen(struct verifier *verifier, struct error *err);
/* Adds the options, such as "--forward 5432", through which the checks reach beyond their jail. */
void verifier_list_openings(const struct verifier *verifier, struct strv *out);
/* Adds to a result what was checked and how, for those who read it without the box. */
void verifier_describe(const struct verifier *verifier, const struct box *box, cJSON *result);
void verifier_drop_prepared(struct prepared *prepared);
void verifier_free(struct verifier *verifier);
