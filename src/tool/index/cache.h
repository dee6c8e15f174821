/* Blocks under 64-bit keys, in one file that grows at its end and is rewritten when most of it is
 * stale. Each block has a checksum, and whatever is damaged is simply absent. Any number of
 * processes may use the file at once; at worst one's additions are lost. */
#pragma once

#include "common/base/buf.h"

#include <stdint.h>

struct index_cache;

#define AUTO_CACHE CLEANUP(index_cache_free) struct index_cache

/* With a NULL folder, nothing is kept. */
struct index_cache *index_cache_open(const char *folder);
void index_cache_free(struct index_cache **cache);

/* These two may be called from many threads. Blocks are aligned to 8 bytes, and live as long as the
 * cache. A key that is put is found from the next run on. */
const char *index_cache_get(struct index_cache *cache, uint64_t key, size_t *size);
const char *index_cache_put(struct index_cache *cache, uint64_t key, const void *block,
                            size_t size);

/* Stores what was put; blocks that were not asked for count as stale. A cache that cannot be
 * written only costs time, so there is no error. */
void index_cache_save(struct index_cache *cache);

bool index_cache_is_writable(const struct index_cache *cache);

/* Several times as fast as hash_bytes(), and as little proof against a chosen collision. */
uint64_t index_hash(uint64_t seed, const void *bytes, size_t len);
