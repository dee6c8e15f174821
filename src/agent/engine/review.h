/* /diff, /apply and /verify are cordon's own subcommands, run on the conversation's box, so they
 * take the same options and cannot come to differ. */
#pragma once

#include "agent/engine/engine.h"

int review_diff(struct engine *engine, const struct agent_turn *turn, struct error *err);
int review_apply(struct engine *engine, const struct agent_turn *turn, struct error *err);
int review_verify(struct engine *engine, const struct agent_turn *turn, struct error *err);

/* After a turn, shows the patch with its verdict, and applies that very patch if the person agrees.
 */
int review_offer(struct engine *engine, struct error *err);
