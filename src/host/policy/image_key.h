/* The "image" key, and the one spelling that each way to name an image is brought to:
 *
 *     HOST/REPOSITORY:TAG    HOST/REPOSITORY@DIGEST    oci:/FOLDER[:TAG]
 *     docker-archive:/FILE[:NAME]    sha256:START-OF-ID    none
 */
#pragma once

#include "host/policy/keys.h"

#define IMAGE_NONE "none"
#define IMAGE_LAYOUT "oci:"
#define IMAGE_ARCHIVE "docker-archive:"
#define IMAGE_ID "sha256:"
#define IMAGE_DEFAULT_REGISTRY "docker.io"

enum { IMAGE_ID_DIGITS = 64, IMAGE_SHORT_ID_DIGITS = 12 };

extern const struct policy_kind policy_kind_image;

/* A relative path starts in `folder`. The caller frees the result. */
int policy_spell_image(const char *text, const char *folder, char **out, struct error *err);
/* Whether it is ALGORITHM:HEX, with an algorithm that the OCI specification registers. */
bool policy_is_digest(const char *text);
