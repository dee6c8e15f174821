/* Starts a conversation: the first of a task, or a fresh one when the last has filled up. */
#pragma once

#include "agent/loop/session.h"

/* With `latest` NULL, the model gets the task, the project's notes, a map and the checks. Otherwise
 * it gets a ledger in place of the map, its own `recap` unless that is NULL, and then `latest`:
 * what it has not yet read. A person's first words are left for the turn to say. */
int briefing_start(struct session *session, const char *latest, const char *recap,
                   struct error *err);

/* The tool with which the model shows a person its plan. */
#define BRIEFING_PLAN_TOOL "update_plan"

/* Adds the folder, the branch, the network and the checks, as they are now. */
int briefing_add_setting(struct session *session, struct buf *out, struct error *err);

/* Adds a list of what has been tried, if anything has. */
void briefing_add_tried(const struct session *session, struct buf *out);
