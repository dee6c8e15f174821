/* What `run` and `shell` share: one command in a box's jail, on cordon's own standard streams. */
#pragma once

#include "host/jail/ns/jail.h"
#include "host/options/cli.h"

extern const struct cli_option cli_foreground_options[];

/* Only `argv` and `interactive` of the command count. Returns the exit status, or -1. */
int cli_run_foreground(const struct cli_args *args, const struct jail_command *command,
                       const char *label, struct error *err);
