/* A subcommand's results on stdout. A failure to write is noticed when the subcommand returns. */
#pragma once

#include "common/base/json.h"

/* One line of JSON. */
void cli_print_json(const cJSON *item);
/* How long ago a time in seconds since the epoch was: "5m ago". The caller frees it. */
char *cli_format_age(int64_t time);

/* Asks on stderr, and reads one line of standard input. Anything but a yes is a no. */
bool cli_confirm(const char *question);
