/* A project's notes for agents: each folder's AGENTS.md, or else its CLAUDE.md. They are read
 * inside the jail, so a link leads nowhere that the model could not go. */
#pragma once

#include "agent/loop/session.h"

/* Adds the notes of each folder from the workspace's root down to `folder`, but for those in
 * `read`, to which it adds them. The user is told of a file that cannot be read or does not fit. */
int notes_add(struct session *session, const char *folder, struct strv *read, struct buf *out,
              struct error *err);
