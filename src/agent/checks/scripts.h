/* Finds the files that a check consists of, whatever they are called: the script that its command
 * runs, and those that a make target, a package script or that script runs in turn. A program whose
 * output is compared with something is what the check looks at, and no part of it. */
#pragma once

#include "agent/checks/criteria.h"

/* Adds to `scripts`, `targets` and `named` for the set-up and the active checks. `rules` are the
 * "commands" of data/roles.json. It may run `make -n`, so the sandbox should be a throwaway's. */
int scripts_find(const struct runner *runner, const cJSON *rules, struct criteria *criteria,
                 struct error *err);
