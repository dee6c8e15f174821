/* The two hashes by which git names content. They identify files here, and guard nothing. */
#pragma once

#include <sha1.h>
#include <sha2.h>

enum review_hash { REVIEW_SHA1, REVIEW_SHA256 };

struct review_digest {
    enum review_hash hash;
    SHA1_CTX sha1;
    SHA2_CTX sha256;
};

/* The hash that made an object id. */
enum review_hash review_digest_hash_of(const char *id);

void review_digest_start(struct review_digest *digest, enum review_hash hash);
void review_digest_add(struct review_digest *digest, const void *bytes, size_t len);
/* The value in hex, which the caller frees. */
char *review_digest_finish(struct review_digest *digest);
