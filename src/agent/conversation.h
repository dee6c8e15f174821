/* `cordon agent` with no task. `cordon acp` and `cordon log --task` are here too. */
#pragma once

#include "host/options/cli.h"

/* Whether the arguments and the streams call for a conversation. */
bool cli_wants_conversation(const struct cli_args *args);
int cli_converse(const struct cli_args *args, struct error *err);
