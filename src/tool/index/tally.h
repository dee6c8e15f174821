/* A map from hashes, which are never 0, to numbers. It starts as {0}. Names and words are known by
 * their hashes throughout the index: a rare collision only nudges a score. */
#pragma once

#include "common/base/alloc.h"

#include <stdint.h>

struct index_count {
    uint32_t hash;
    uint32_t value;
};

struct index_tally {
    struct index_count *slots; /* `cap` of them; the hash is 0 in an empty one */
    size_t len;
    size_t cap;
};

#define AUTO_TALLY CLEANUP(index_tally_free) struct index_tally

/* Adds the hash with a value of 0 if need be. The pointer is valid until the next addition. */
uint32_t *index_tally_at(struct index_tally *tally, uint32_t hash);
void index_tally_free(struct index_tally *tally);

static inline struct index_count *index_tally_probe(const struct index_tally *tally, uint32_t hash)
{
    size_t at = hash & (tally->cap - 1);
    while (tally->slots[at].hash && tally->slots[at].hash != hash)
        at = (at + 1) & (tally->cap - 1);
    return &tally->slots[at];
}

/* 0 if the hash is absent. */
static inline uint32_t index_tally_get(const struct index_tally *tally, uint32_t hash)
{
    return tally->cap ? index_tally_probe(tally, hash)->value : 0;
}
