/* The checks on the starting state: finding them, and their first run. */
#pragma once

#include "agent/verify/verifier.h"

/* Notes whether a new task's starting state has any code, and any tests. */
int baseline_look_around(struct verifier *verifier, struct error *err);

/* Finds the checks in the starting state, or with `in_patch` in the box of the verifier's patch. */
int baseline_detect(struct verifier *verifier, bool in_patch, struct error *err);
/* Says which checks are active. `source` stands in for the manifest's name. */
void baseline_report_checks(const struct verifier *verifier, const char *source);

/* Runs each active check that has not run yet. Drops the detected ones that add nothing: a linter
 * that fails already, and a suite that another check has run. */
int baseline_run(struct verifier *verifier, struct error *err);

/* Why no test can run, with the cure; or NULL. */
const char *baseline_blocker(const struct criteria *criteria);
