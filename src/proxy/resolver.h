/* The jail's resolver, for programs that ignore the proxy variables. It answers an allowed name
 * with an address on the jail's loopback that stands for it, and listens there. It never asks
 * another resolver, so no name leaves the machine through it. */
#pragma once

#include "proxy/server.h"

enum { NET_NAMES_MAX = 512 };

int net_resolver_start(struct net_server *server, struct error *err);
