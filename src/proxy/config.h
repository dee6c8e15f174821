/* From cordon's config, which netrules/protocol.h describes, to a server that is listening. */
#pragma once

#include "proxy/server.h"

/* The config must last as long as the process. */
int net_carry_out(struct net_server *server, const cJSON *config, struct error *err);
