#include "watch/disk.h"

#include "common/base/clock.h"
#include "common/base/table.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

enum {
    BLOCK_SIZE = 512,
    /* Other programs can free space as fast as the jail takes it, so the layers are walked now and
     * then even if the disk looks no fuller. */
    WALK_EVERY_MS = 1000,
    /* It rests this many times as long as a walk took. */
    REST_FACTOR = 4,
};

struct deleted {
    struct table seen;
    int64_t bytes;
};

static void add_deleted(void *context, const struct census_process *process, int file,
                        const struct stat *st)
{
    (void)process;
    struct deleted *deleted = context;
    struct statfs fs;
    AUTO_FREE char *key = xasprintf("%ju:%ju", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
    if (fstatfs(file, &fs) < 0 || fs.f_type != OVERLAYFS_SUPER_MAGIC ||
        table_has(&deleted->seen, key))
        return;
    table_put(&deleted->seen, key, NULL);
    deleted->bytes += st->st_blocks * BLOCK_SIZE;
}

static int64_t measure(const struct disk_watch *disk, struct census_scope scope)
{
    struct deleted deleted = {.bytes = watch_disk_used(&disk->layers)};
    AUTO_CENSUS census = census_take(scope);
    census_visit_deleted(&census, add_deleted, &deleted);
    table_free(&deleted.seen);
    return deleted.bytes;
}

/* The file system's free space costs nothing to ask, and says when a walk is worth it. */
void disk_check(struct disk_watch *disk, struct census_scope scope, struct watch_notes *notes)
{
    struct statvfs fs = {0};
    if (!disk->layers.folders.len || statvfs(disk->layers.folders.items[0], &fs) < 0)
        return;
    int64_t free_now = (int64_t)(fs.f_bfree * fs.f_frsize), started = clock_ms();
    int64_t at_most = disk->used + disk->free - free_now;
    if (at_most <= (int64_t)notes->disk_allowed && started < disk->next_walk)
        return;
    disk->free = free_now;
    disk->used = measure(disk, scope);
    disk->next_walk = clock_ms() + WALK_EVERY_MS + (clock_ms() - started) * REST_FACTOR;
    if (disk->layers.generation != notes->generation)
        return;
    if (watch_disk_exceeded(notes, disk->used))
        census_kill_all(scope);
    else if (disk->used <= (int64_t)disk->limit)
        notes->disk_allowed = disk->limit;
}
