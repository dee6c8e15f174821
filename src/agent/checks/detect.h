/* Finds the checks of a workspace's projects with data/runners/detect.sh, and which of them a
 * change can affect. */
#pragma once

#include "agent/checks/criteria.h"

/* Replaces the checks. Those of the nearest project with tests, from the current folder up, and of
 * the projects inside it are active, and the others dormant. Checks that the user gave stay, and
 * only learn how their dependencies are installed. `asides` are globs of folders, such as examples,
 * whose projects nothing else depends on. */
int detect_checks(const struct runner *runner, const cJSON *asides, struct criteria *criteria,
                  struct error *err);

/* Makes the checks active that a change to this path can affect. */
void detect_affected(struct criteria *criteria, const cJSON *asides, const char *path);

/* The path from the current folder to one of the workspace, and a command that goes there first.
 * The caller frees them. */
char *detect_way(const struct workspace *workspace, const char *folder);
char *detect_in_folder(const struct workspace *workspace, const char *folder, const char *command);
