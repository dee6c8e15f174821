/* A branch made from a box lacks the user's uncommitted files, which the verdict was given with. */
#pragma once

#include "agent/verify/verifier.h"

/* Runs the checks on a commit's own tree. Sets *failure to what fails there and passes with the
 * patch, or to NULL; the caller frees it. */
int verify_commit(struct verifier *verifier, const struct patch *patch, const char *commit,
                  char **failure, struct error *err);
