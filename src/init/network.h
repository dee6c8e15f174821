/* The jail's network, which is only a loopback. */
#pragma once

#include "common/base/error.h"

int network_start_loopback(struct error *err);
