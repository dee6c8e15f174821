/* Finds a project's build, lint and test commands by the rules of data/manifests.json. */
#pragma once

#include "agent/loop/task.h"
#include "agent/tools/runner.h"

/* Replaces the task's checks with those of the nearest manifest, from the current folder up to the
 * workspace. Gives the manifest's name, and the command that installs its dependencies; either may
 * be NULL, and the caller frees both. */
int detect_checks(const struct runner *runner, struct task *task, char **manifest, char **install,
                  struct error *err);
