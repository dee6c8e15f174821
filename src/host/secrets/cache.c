#include "host/secrets/cache.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/parallel.h"
#include "common/base/path.h"
#include "common/base/table.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#define FOLDER "cache/scans"

enum { CACHE_MAX = 1 << 30, KEPT_SECONDS = 30 * 24 * 3600, BATCH = 128 };

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

uint64_t scan_stamp(const struct stat *st, int64_t now_ns)
{
    /* The kernel's tick is at most 10 ms, and FAT's two seconds. */
    int64_t tick = st->st_ctim.tv_nsec ? 20000000 : 2000000000;
    int64_t changed = clock_ns_of(st->st_ctim);
    if (llabs(now_ns - changed) < tick)
        return 0;
    uint64_t stamp = mix(mix(0, st->st_ino), (uint64_t)st->st_size);
    return mix(mix(stamp, (uint64_t)changed), (uint64_t)st->st_mtim.tv_sec) | 1;
}

struct scan_record *scan_record_at(const struct buf *records, size_t offset)
{
    return (struct scan_record *)(void *)(records->data + offset);
}

size_t scan_record_add(struct buf *records, const struct scan_record *fields, const char *name,
                       const char *why)
{
    size_t offset = records->len, name_size = strlen(name) + 1, why_size = strlen(why) + 1;
    size_t size = sizeof(*fields) + name_size + why_size;
    size += -size % alignof(struct scan_record);
    memset(buf_reserve(records, size), 0, size);
    buf_advance(records, size);
    struct scan_record *record = scan_record_at(records, offset);
    memcpy(record, fields, offsetof(struct scan_record, text));
    record->size = record->head_size = (uint16_t)size;
    memcpy(record->text, name, name_size);
    memcpy(record->text + name_size, why, why_size);
    return offset;
}

const char *scan_record_why(const struct scan_record *record)
{
    return record->text + strlen(record->text) + 1;
}

const struct scan_record *scan_record_next(const struct scan_record *folder,
                                           const struct scan_record *entry)
{
    const char *start = (const char *)folder;
    const char *next = entry ? (const char *)entry + entry->size : start + folder->head_size;
    return next < start + folder->size ? (const struct scan_record *)(const void *)next : NULL;
}

/* Records are whole words. */
static uint64_t checksum(const struct buf *records, size_t len)
{
    uint64_t sum = len, word = 0;
    for (size_t at = 0; at + sizeof(word) <= len; at += sizeof(word)) {
        memcpy(&word, records->data + at, sizeof(word));
        sum = mix(sum, word);
    }
    return sum;
}

static char *cache_path(const char *state_dir, uint64_t key)
{
    return xasprintf("%s/" FOLDER "/%016" PRIx64, state_dir, key);
}

void scan_cache_read(const char *state_dir, uint64_t key, struct buf *records)
{
    AUTO_FREE char *path = cache_path(state_dir, key);
    uint64_t sum = 0;
    bool read = fs_read_file(AT_FDCWD, path, CACHE_MAX, records, NULL) == 0;
    size_t len = read && records->len > sizeof(sum) ? records->len - sizeof(sum) : 0;
    if (len)
        memcpy(&sum, records->data + len, sizeof(sum));
    buf_truncate(records, sum == checksum(records, len) ? len : 0);
}

struct expiry {
    int root;
    int64_t now_ns;
    struct strv paths;
    struct scan_record **records; /* one for each path */
    size_t count;
};

static void list_records(struct expiry *expiry, const struct scan_record *record, char *path)
{
    strv_add_owned(&expiry->paths, path);
    *PUSH(expiry->records, expiry->count) = (struct scan_record *)record;
    for (const struct scan_record *entry = NULL; (entry = scan_record_next(record, entry));)
        if (entry->stamp || entry->size > entry->head_size)
            list_records(expiry, entry, path_join(path, entry->text));
}

static void expire_batch(void *data, size_t batch, size_t worker)
{
    const struct expiry *expiry = data;
    (void)worker;
    for (size_t i = batch * BATCH; i < (batch + 1) * BATCH && i < expiry->count; i++) {
        struct stat st;
        if (fstatat(expiry->root, expiry->paths.items[i], &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            scan_stamp(&st, expiry->now_ns) != expiry->records[i]->stamp)
            expiry->records[i]->stamp = 0;
    }
}

void scan_cache_expire(struct buf *records, int root, const char *name, int64_t now_ns)
{
    struct expiry expiry = {root, now_ns};
    if (records->len)
        list_records(&expiry, scan_record_at(records, 0), xstrdup(name));
    parallel_for_each((expiry.count + BATCH - 1) / BATCH, expire_batch, &expiry);
    strv_free(&expiry.paths);
    free(expiry.records);
}

/* Nothing else removes the caches of trees that are gone. */
static void remove_old(const char *folder)
{
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, folder, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        struct stat st;
        if (lstat(path, &st) == 0 && st.st_mtime < time(NULL) - KEPT_SECONDS)
            unlink(path);
    }
}

void scan_cache_write(const char *state_dir, uint64_t key, const struct buf *records)
{
    AUTO_FREE char *path = cache_path(state_dir, key);
    AUTO_FREE char *folder = path_parent(path);
    if (access(path, F_OK) < 0) {
        if (access(state_dir, F_OK) < 0 || fs_make_folders(AT_FDCWD, folder, 0700, NULL) < 0)
            return;
        remove_old(folder);
    }
    AUTO_BUF file = {0};
    uint64_t sum = checksum(records, records->len);
    buf_add(&file, records->data, records->len);
    buf_add(&file, &sum, sizeof(sum));
    fs_replace_file(AT_FDCWD, path, file.data, file.len, 0600, false, NULL);
}
