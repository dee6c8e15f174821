/* The workspace's paths that a jail would not be shown as they are. None leaves in an archive, and
 * none is read for the sake of one. */
#pragma once

#include "common/base/table.h"
#include "host/policy/policy.h"
#include "host/workspace/workspace.h"

int transfer_find_hidden(const struct workspace *workspace, const struct policy *policy,
                         struct table *out, struct error *err);
/* Whether the path or a folder above it is among them. */
bool transfer_is_hidden(const struct table *hidden, const char *path);
