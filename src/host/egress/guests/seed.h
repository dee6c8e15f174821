/* Copying the user's instructions and settings for a guest. A `seed` is one item of the policy's
 * list. What cannot be read, or cannot be cleared of credentials, is left out with a remark. */
#pragma once

#include "host/egress/config/builder.h"

enum {
    GUEST_SEED_DEPTH = 8,
    GUEST_SEED_FILES = 5000, /* in one seed */
};

/* Copies a file or a folder to a path on the host. */
int guest_seed_copy(const struct network_builder *builder, const cJSON *seed, const char *to,
                    struct error *err);
/* Gives the caller the content for a file, or NULL if there is none. */
char *guest_seed_text(const struct network_builder *builder, const cJSON *seed);
