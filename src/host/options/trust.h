/* Which versions of a project's .cordon.json the user has trusted. A repository's work trees share
 * the record, which lies in the state folder, where no jail can see it. */
#pragma once

#include "host/policy/source.h"
#include "host/workspace/workspace.h"

/* Returns 1 if this content is trusted, else 0. */
int trust_check(const struct workspace *workspace, const struct policy_source *project,
                struct error *err);
int trust_record(const struct workspace *workspace, const struct policy_source *project,
                 struct error *err);
/* Forgets every version. */
int trust_revoke(const struct workspace *workspace, struct error *err);
