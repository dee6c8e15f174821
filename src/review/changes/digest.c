#include "review/changes/digest.h"

#include "common/base/alloc.h"

#include <string.h>

enum review_hash review_digest_hash_of(const char *id)
{
    return strlen(id) + 1 == SHA256_DIGEST_STRING_LENGTH ? REVIEW_SHA256 : REVIEW_SHA1;
}

void review_digest_start(struct review_digest *digest, enum review_hash hash)
{
    digest->hash = hash;
    SHA1Init(&digest->sha1);
    SHA256Init(&digest->sha256);
}

void review_digest_add(struct review_digest *digest, const void *bytes, size_t len)
{
    if (digest->hash == REVIEW_SHA1)
        SHA1Update(&digest->sha1, bytes, len);
    else
        SHA256Update(&digest->sha256, bytes, len);
}

char *review_digest_finish(struct review_digest *digest)
{
    char *hex = xmalloc(SHA256_DIGEST_STRING_LENGTH);
    return digest->hash == REVIEW_SHA1 ? SHA1End(&digest->sha1, hex)
                                       : SHA256End(&digest->sha256, hex);
}
