/* `cordon log --network` */
#pragma once

#include "host/box/box.h"

/* Prints what cordon-net decided for a box, oldest first. */
int cli_print_network_log(const struct box *box, bool json, struct error *err);
