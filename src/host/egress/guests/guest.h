/* Another agent in the jail: folders of its own that are kept for the workspace, outside every box,
 * and that start as a copy of the user's settings for it. */
#pragma once

#include "host/egress/config/builder.h"

/* Carries out the policy's "guest", after its relays. `keep_folder` is as for network_prepare(). */
int guest_prepare(struct network_builder *builder, const char *keep_folder, struct error *err);
