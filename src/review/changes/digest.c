/* FIPS 180-4. libgit2 exports no streaming hash, and no SHA-256 at all. */
#include "review/changes/digest.h"

#include "common/base/buf.h"

#include <string.h>

static uint32_t rotate(uint32_t word, unsigned right)
{
    return word >> right | word << (32 - right);
}

static void compress_sha1(uint32_t *state, uint32_t *w)
{
    for (size_t t = 16; t < 80; t++)
        w[t] = rotate(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 31);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (size_t t = 0; t < 80; t++) {
        uint32_t mixed = t < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : t < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : t < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        uint32_t next = rotate(a, 27) + mixed + e + w[t];
        e = d, d = c, c = rotate(b, 2), b = a, a = next;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

static void compress_sha256(uint32_t *state, uint32_t *w)
{
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2,
    };
    for (size_t t = 16; t < 64; t++)
        w[t] = w[t - 16] + (rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3) +
               w[t - 7] + (rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (size_t t = 0; t < 64; t++) {
        uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                         constants[t] + w[t];
        uint32_t second =
            (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

static const struct {
    void (*compress)(uint32_t *state, uint32_t *schedule);
    size_t words;
    uint32_t start[8];
} hashes[] = {
    [REVIEW_SHA1] = {compress_sha1,
                     5,
                     {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}},
    [REVIEW_SHA256] = {compress_sha256,
                       8,
                       {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                        0x1f83d9ab, 0x5be0cd19}},
};

enum review_hash review_digest_hash_of(const char *id)
{
    return strlen(id) == 8 * hashes[REVIEW_SHA256].words ? REVIEW_SHA256 : REVIEW_SHA1;
}

void review_digest_start(struct review_digest *digest, enum review_hash hash)
{
    *digest = (struct review_digest){.hash = hash};
    memcpy(digest->state, hashes[hash].start, sizeof(digest->state));
}

void review_digest_add(struct review_digest *digest, const void *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        size_t used = digest->len % sizeof(digest->block);
        size_t room = sizeof(digest->block) - used;
        size_t take = len - at < room ? len - at : room;
        memcpy(digest->block + used, (const char *)bytes + at, take);
        digest->len += take;
        at += take;
        if (take < room)
            break;
        uint32_t schedule[80];
        for (size_t t = 0; t < 16; t++) {
            const unsigned char *word = digest->block + 4 * t;
            schedule[t] = (uint32_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
        }
        hashes[digest->hash].compress(digest->state, schedule);
    }
}

char *review_digest_finish(struct review_digest *digest)
{
    uint64_t bits = digest->len * 8;
    review_digest_add(digest, "\x80", 1);
    while (digest->len % 64 != 56)
        review_digest_add(digest, "", 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        review_digest_add(digest, &(unsigned char){(unsigned char)(bits >> shift)}, 1);
    struct buf hex = {0};
    for (size_t i = 0; i < hashes[digest->hash].words; i++)
        buf_printf(&hex, "%08x", (unsigned)digest->state[i]);
    return buf_take(&hex);
}
