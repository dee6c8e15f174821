/* Tells a check that cannot run, for want of a program, a package or the network, from one that
 * fails. The patterns are the "needs" of data/failures.json. */
#pragma once

#include "agent/checks/criteria.h"

bool needs_ran_nothing(const struct results *results);

/* Sets *out to a sentence that names the want and its cure, or to NULL. A program that one of
 * `instructions` mentions is not wanting, since it may be the task. The caller frees it. */
int needs_find(const struct runner *runner, const struct check *check,
               const struct results *results, const struct strv *instructions, char **out,
               struct error *err);

/* Whether a command's output tells of a host that it could not reach. */
bool needs_network(const struct runner *runner, const struct run *run);
/* "--setup-allow HOST" for each host that dependencies come from. The caller frees it. */
char *needs_setup_hosts(const struct criteria *criteria);

/* Whether one of the texts has the name as a word. */
bool needs_is_mentioned(const struct strv *texts, const char *name);
