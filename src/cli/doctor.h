/* What the files of `cordon doctor` share. */
#pragma once

#include "common/base/json.h"
#include "host/options/cli.h"
#include "host/policy/policy.h"
#include "host/workspace/workspace.h"

enum doctor_status {
    DOCTOR_OK,
    DOCTOR_WARNING, /* cordon works, with less than it could have */
    DOCTOR_FAILED,  /* no jail can start */
    DOCTOR_SKIPPED,
};

struct doctor {
    cJSON *report; /* NULL: findings are printed as they come */
    bool failed;
};

/* Returns the finding's JSON for more members, or NULL when printing. `fix` may be NULL. */
cJSON *doctor_note(struct doctor *doctor, const char *name, enum doctor_status status,
                   const char *fix, const char *format, ...) PRINTF(5, 6);

/* doctor_jail.c: starts a whole jail on the workspace, with layers in a scratch folder in `state`,
 * and checks from inside that it confines. */
int doctor_try_jail(const struct policy *policy, const struct workspace *workspace,
                    const char *state, struct error *err);

/* The same under Landlock, on an empty workspace, since the real one would have to be copied. */
int doctor_try_landlock(const struct policy *policy, const char *state, struct error *err);

/* Removes the scratch folders that a killed doctor left in `state`. Until the returned descriptor
 * is closed, no other doctor does that; it is -1 where the folder cannot be locked. */
int doctor_sweep_trials(const char *state);

/* doctor_parsers.c */
void doctor_check_retrieval(struct doctor *doctor, const struct policy *policy);

/* doctor_apparmor.c: adds the profile, with the paths of these very programs. */
int doctor_apparmor_profile(struct buf *out, struct error *err);
