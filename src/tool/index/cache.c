#include "tool/index/cache.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "tool/files/document.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { FILE_MAX = 2000 << 20, STALE_BYTES_ALLOWED = 1 << 20 };

static const char file_name[] = "index";

struct entry {
    uint64_t checksum; /* of the rest, padding included */
    uint64_t key;
    uint64_t size;
    char block[];
};

struct index_cache {
    char *path;
    struct buf file;
    bool damaged, is_writable;
    const struct entry **stored;
    atomic_bool *used;
    size_t stored_count;
    uint32_t *slots; /* a hash table of 1 + the indexes in `stored` */
    size_t slot_count;
    pthread_mutex_t lock;
    struct entry **added;
    size_t added_count;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

uint64_t index_hash(uint64_t seed, const void *bytes, size_t len)
{
    uint64_t hash = mix(mix(1, seed), len), word;
    const char *at = bytes;
    for (; len >= sizeof(word); len -= sizeof(word), at += sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = mix(hash, word);
    }
    word = 0;
    memcpy(&word, at, len);
    return mix(mix(hash, word), 0);
}

static size_t entry_size(uint64_t block_size)
{
    return sizeof(struct entry) + (((size_t)block_size + 7) & ~(size_t)7);
}

static uint64_t checksum(const struct entry *entry)
{
    return index_hash(entry->key ^ entry->size, entry->block,
                      entry_size(entry->size) - sizeof(*entry));
}

/* The key's slot, or a free one. */
static uint32_t *slot_of(const struct index_cache *cache, uint64_t key)
{
    size_t at = key % cache->slot_count;
    while (cache->slots[at] && cache->stored[cache->slots[at] - 1]->key != key)
        at = (at + 1) % cache->slot_count;
    return &cache->slots[at];
}

static void fill_slots(struct index_cache *cache)
{
    cache->slot_count = 4 * cache->stored_count + 1;
    cache->slots = xcalloc(cache->slot_count, sizeof(*cache->slots));
    for (size_t i = 0; i < cache->stored_count; i++)
        *slot_of(cache, cache->stored[i]->key) = (uint32_t)i + 1;
}

/* access() does not ask Landlock. */
static bool can_write_in(const char *folder)
{
    AUTO_FD probe = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    return probe >= 0 || (errno != EACCES && access(folder, W_OK) == 0);
}

struct index_cache *index_cache_open(const char *folder)
{
    struct index_cache *cache = xmalloc(sizeof(*cache));
    *cache = (struct index_cache){.lock = PTHREAD_MUTEX_INITIALIZER};
    cache->path = folder ? path_join(folder, file_name) : NULL;
    cache->is_writable = folder && can_write_in(folder);
    cache->damaged = !folder || files_read_regular(cache->path, FILE_MAX, &cache->file) < 0;
    for (size_t at = 0; at < cache->file.len && !cache->damaged;) {
        const struct entry *entry = (const void *)(cache->file.data + at);
        size_t left = cache->file.len - at;
        cache->damaged = left < sizeof(*entry) || entry->size > left ||
                         entry_size(entry->size) > left || checksum(entry) != entry->checksum;
        if (cache->damaged)
            break;
        *PUSH(cache->stored, cache->stored_count) = entry;
        at += entry_size(entry->size);
    }
    fill_slots(cache);
    cache->used = xcalloc(cache->stored_count + 1, sizeof(*cache->used));
    return cache;
}

const char *index_cache_get(struct index_cache *cache, uint64_t key, size_t *size)
{
    uint32_t number = *slot_of(cache, key);
    if (!number)
        return NULL;
    cache->used[number - 1] = true;
    *size = (size_t)cache->stored[number - 1]->size;
    return cache->stored[number - 1]->block;
}

const char *index_cache_put(struct index_cache *cache, uint64_t key, const void *block, size_t size)
{
    struct entry *entry = xcalloc(1, entry_size(size));
    entry->key = key;
    entry->size = size;
    memcpy(entry->block, block, size);
    entry->checksum = checksum(entry);
    pthread_mutex_lock(&cache->lock);
    *PUSH(cache->added, cache->added_count) = entry;
    pthread_mutex_unlock(&cache->lock);
    return entry->block;
}

bool index_cache_is_writable(const struct index_cache *cache)
{
    return cache->is_writable;
}

void index_cache_save(struct index_cache *cache)
{
    if (!cache->is_writable || (!cache->added_count && !cache->damaged))
        return;
    size_t live = 0;
    for (size_t i = 0; i < cache->stored_count; i++)
        live += cache->used[i] ? entry_size(cache->stored[i]->size) : 0;
    bool rewrite = cache->damaged || cache->file.len - live > live + STALE_BYTES_ALLOWED;

    AUTO_BUF bytes = {0};
    for (size_t i = 0; rewrite && i < cache->stored_count; i++)
        if (cache->used[i])
            buf_add(&bytes, cache->stored[i], entry_size(cache->stored[i]->size));
    for (size_t i = 0; i < cache->added_count; i++)
        buf_add(&bytes, cache->added[i], entry_size(cache->added[i]->size));
    if (rewrite) {
        fs_replace_file(AT_FDCWD, cache->path, bytes.data, bytes.len, 0600, false, NULL);
        return;
    }
    AUTO_FD fd = open(cache->path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        fd_write_all(fd, bytes.data, bytes.len);
}

void index_cache_free(struct index_cache **cache)
{
    AUTO_FREE struct index_cache *gone = TAKE(*cache);
    if (!gone)
        return;
    for (size_t i = 0; i < gone->added_count; i++)
        free(gone->added[i]);
    free(gone->added);
    free(gone->stored);
    free(gone->used);
    free(gone->path);
    buf_free(&gone->file);
    free(gone->slots);
}
