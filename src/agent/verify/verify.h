/* The verdict on a patch. Nothing that a model says enters into it; docs/verify.md has the rules.
 */
#pragma once

#include "agent/verify/verdict.h"
#include "agent/verify/verifier.h"

/* Finds and wakes the checks that the patch can affect, which may change what its files count as,
 * so the caller then reads it again if this returns 1. */
int verify_choose_checks(struct verifier *verifier, const struct patch *patch, struct error *err);

/* Replaces `out`. The outcome is OUTCOME_FAILED or better. */
int verify_run(struct verifier *verifier, struct patch *patch, struct verdict *out,
               struct error *err);
