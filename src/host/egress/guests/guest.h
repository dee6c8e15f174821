/* Another agent in the jail. Its settings are copied from the user's at each start, and what it
 * changes there stays in the box. Only its history is kept for the workspace, outside every box. */
#pragma once

#include "host/egress/config/builder.h"

/* Carries out the policy's "guest", after its relays. The other arguments are as for
 * network_prepare(). */
int guest_prepare(struct network_builder *builder, const char *keep_folder, bool throwaway,
                  struct error *err);
