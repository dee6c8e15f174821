/* Keeps a box in step with the host's repository. The box's copy of the index, and of any file,
 * hides what the host committed since; a commit made from those would revert that work. So the box
 * either follows the host, or, where the two conflict, stays on the commit that it started from. */
#pragma once

#include "host/sandbox/sandbox.h"

/* Whether the host has moved since the last time, so that there is anything to do. */
bool sandbox_git_is_due(const struct box *box);
/* No process may be running. It runs git in the jail only if the host has moved since the last
 * time. */
int sandbox_git_sync(struct sandbox *sandbox, struct box *box, struct error *err);
