/* OCI's digests, ALGORITHM:HEX. Using this loads libcrypto. */
#pragma once

#include "common/base/error.h"

#include <openssl/evp.h>

struct digest {
    EVP_MD_CTX *state;
};

#define AUTO_DIGEST CLEANUP(digest_free) struct digest

/* Begins one with the algorithm of `like`, which is SHA-256 unless it says "sha512:". */
struct digest digest_begin(const char *like);
void digest_add(struct digest *digest, const void *bytes, size_t len);
/* The caller frees the result. */
char *digest_end(struct digest *digest);
/* Ends it. A difference is an error with code EBADMSG. */
int digest_check(struct digest *digest, const char *expected, struct error *err);
void digest_free(struct digest *digest);

char *digest_of(const char *like, const void *bytes, size_t len);
