/* Running cordon-unpack in a throwaway jail. It holds that program, one blob, and an overlay of the
 * layers beneath, whose upper layer becomes the new one. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"

#define UNPACKER_TREE "tree"

struct unpacker_job {
    const char *folder;       /* is made, and gets UNPACKER_TREE and nothing else */
    const struct strv *lower; /* absolute, the newest first */
    const char *blob;
    const char *blob_digest, *tar_digest; /* either may be "" */
    uint64_t max_bytes;                   /* more is an error with code EFBIG */
};

int unpacker_apply(const struct unpacker_job *job, uint64_t *bytes, struct error *err);
/* Gives "passwd", "group" and "missing_shell" for these layers. */
int unpacker_describe(const char *folder, const struct strv *layers, cJSON **out,
                      struct error *err);
