/* `cordon claude` and its like. Any policy whose guest has a "command" is a subcommand. */
#pragma once

#include <stdbool.h>

/* Returns false if argv[1] names no such policy. Otherwise it runs the guest and sets `status`. */
bool cli_run_guest(int argc, char **argv, int *status);
