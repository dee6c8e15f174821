/* --service and --ready: the servers that run beside the model's commands and beside each check. */
#pragma once

#include "agent/tools/runner.h"

#include <errno.h>

/* The code of the error for a service that has ended or was never ready. The message has the end of
 * its log. */
enum { SERVICES_DOWN = ENETDOWN };

struct services {
    struct strv commands, ready;
    int64_t timeout_ms; /* for becoming ready; 0 stands for the default */
};

/* Takes NULL. */
bool services_any(const struct services *services);
void services_free(struct services *services);

/* Starts them, unless that has been done in this jail, and fails unless all are up. The jail must
 * have cordon-tool. */
int services_keep_up(const struct services *services, const struct runner *runner,
                     struct error *err);

/* A service's data is what it wrote to the box while it started, and whatever has come into those
 * folders since. The box keeps a record of it, so that it is also dropped after a kill. */

/* Records what the head has changed since the snapshot `clean`, and adds the workspace's paths. */
int services_note_data(struct box *box, const struct jail_plan *plan, int clean, struct strv *paths,
                       struct error *err);
/* Keeps `git add -A` in the jail from taking those paths. What this writes is data too. */
int services_hide_from_git(const struct runner *runner, const struct strv *paths,
                           struct error *err);
/* Puts those paths back as they were. Unless `kept` is NULL, the workspace's files in it stay, and
 * so does an older text file that has been written again since the record. The box must have no
 * jail. `again` is for after a rollback, which may have brought them back. */
int services_drop_data(struct box *box, bool again, const struct strv *kept,
                       const struct box_step *step, struct error *err);
