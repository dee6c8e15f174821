/* `run --detach`: cordon goes on in the background, with its output in a log in the box's folder.
 */
#pragma once

#include "host/options/cli.h"

/* Returns twice. In the background `*started` is a pipe, to be written to once the command runs,
 * and the result is 0. In the caller `*started` stays -1, and the result is its exit status or -1.
 */
int cli_detach(const struct cli_args *args, int *started, struct error *err);
