/* A store belongs to a project, not to a path. It follows a folder that was renamed, and is never
 * used for another project that has taken its place. */
#pragma once

#include "host/workspace/workspace.h"

/* Call it before opening a workspace's boxes. Another project's store at this path is an error with
 * code ESTALE; with `create` it is set aside instead, and a new one is made. */
int box_project_claim(const struct workspace *workspace, bool create, struct error *err);

/* For a root that no longer exists: if it, or a folder above it, has only been given another name,
 * moves the store there and returns 1. Otherwise returns 0. */
int box_project_follow(const char *root, struct error *err);
