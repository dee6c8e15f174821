/* The conversation on a terminal: one loop over the person's keys and the engine's events. */
#pragma once

#include "agent/engine/link.h"
#include "host/workspace/workspace.h"

/* Returns the exit status, or -1. */
int chat_run(const struct workspace *workspace, link_engine *engine, void *context,
             struct error *err);
