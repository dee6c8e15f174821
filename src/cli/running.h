/* `ps` and `stop`, which join a box's jail for a moment. */
#pragma once

#include "host/options/cli.h"

/* For a command that needs the box alone. With --stop it ends what runs there, and otherwise fails
 * and names it. */
int cli_clear_box(const struct cli_args *args, struct error *err);
