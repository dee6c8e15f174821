/* Finds the files that a check consists of, whatever they are called: the script that its command
 * runs, and those that a make target, a package script or that script runs in turn. A program whose
 * output is compared with something is what the check looks at, and no part of it. */
#pragma once

#include "agent/tools/runner.h"
#include "agent/verify/roles.h"

/* Adds to the task's `scripts`, `targets` and `named` for its set-up and checks. It may run `make
 * -n`, so the sandbox should be a throwaway's. */
int scripts_find(const struct runner *runner, const struct roles *roles, struct task *task,
                 struct error *err);
