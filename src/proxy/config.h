/* From cordon's orders, which network_protocol.h describes, to a server that is listening. */
#pragma once

#include "proxy/server.h"

/* The orders must last as long as the process. */
int net_carry_out(struct net_server *server, const cJSON *orders, struct error *err);
