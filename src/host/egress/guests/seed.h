/* Copying the user's instructions and settings for a guest, as generated files of the plan. What
 * cannot be read, or cannot be cleared of credentials, is left out with a remark. */
#pragma once

#include "host/egress/config/builder.h"

void guest_add_seeds(struct network_builder *builder, const struct secret_rules *rules);
