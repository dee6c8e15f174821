/* The person's part in a turn: what they point at, what they add meanwhile, and what they allow. */
#pragma once

#include "agent/loop/session.h"

/* Gives the conversation the files and pictures that `turn` names or brings. */
int person_attach(struct session *session, const struct agent_turn *turn, struct error *err);

/* Adds to `message` what the person has typed since the turn began, and returns whether they have.
 */
int person_take_words(struct session *session, struct buf *message, struct error *err);

/* Asks about each host that the jail has refused. `message` is told of those that it now reaches.
 */
int person_offer_hosts(struct session *session, struct buf *message, struct error *err);
