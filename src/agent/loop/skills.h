/* Skills: folders with a SKILL.md, below .agents/skills in the workspace or the home. The model is
 * told only their names and descriptions. They are read inside the jail. */
#pragma once

#include "agent/loop/session.h"

int skills_add(struct session *session, struct buf *out, struct error *err);
