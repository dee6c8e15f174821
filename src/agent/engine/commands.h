/* What a person can send besides words for the model: "/name ..." and "!command". */
#pragma once

#include "agent/engine/engine.h"

struct command {
    const char *name;
    const char *operands; /* as the help shows them, or NULL if it takes none */
    const char *purpose;
    /* The turn's text is the operands. NULL for one that the terminal serves. */
    int (*run)(struct engine *engine, const struct agent_turn *turn, struct error *err);
};

/* It ends with {0}. */
extern const struct command commands[];

/* A message may also begin with an absolute path. */
bool commands_is_command(const char *text);
int commands_run(struct engine *engine, const struct agent_turn *turn, struct error *err);
