#include "common/wire/watch.h"

#include "common/base/fs.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* An empty file takes no block, but a million of them fill a disk's inode table. */
enum { INODE_SIZE = 256 };

struct watch_notes *watch_map_notes(int fd)
{
    void *notes = mmap(NULL, sizeof(struct watch_notes), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return notes == MAP_FAILED ? NULL : notes;
}

void watch_put_layers(struct buf *body, const struct watch_layers *layers)
{
    channel_put_number(body, layers->generation);
    channel_put_number(body, (uint64_t)layers->offset);
    channel_put_list(body, &layers->folders);
}

void watch_get_layers(struct channel_message *message, struct watch_layers *layers)
{
    layers->generation = channel_get_number(message, UINT64_MAX);
    layers->offset = (int64_t)channel_get_number(message, UINT64_MAX);
    strv_free(&layers->folders);
    channel_get_list(message, &layers->folders);
}

int64_t watch_disk_used(const struct watch_layers *layers)
{
    int64_t total = layers->offset;
    for (size_t i = 0; i < layers->folders.len; i++) {
        AUTO_FD root = open(layers->folders.items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        total += (int64_t)fs_measure_tree(root, "", INODE_SIZE);
    }
    return total;
}

bool watch_disk_exceeded(struct watch_notes *notes, int64_t used)
{
    /* cordon and the watcher may both see one overshoot, which must count once. */
    uint64_t allowed = notes->disk_allowed;
    if (used <= (int64_t)allowed)
        return false;
    if (atomic_compare_exchange_strong(&notes->disk_allowed, &allowed,
                                       (uint64_t)used + WATCH_DISK_SLACK))
        notes->disk_kills++;
    return true;
}
