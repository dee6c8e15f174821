/* Measuring disk use while commands change it. Whatever vanishes meanwhile counts as nothing. */
#include "host/jail/limits/watch.h"

#include "common/base/fs.h"
#include "common/base/table.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

/* An empty file takes no block, but a million of them fill a disk's inode table. */
enum { BLOCK_SIZE = 512, INODE_SIZE = 256 };

uint64_t watch_measure_folders(const struct strv *folders)
{
    uint64_t total = 0;
    for (size_t i = 0; i < folders->len; i++) {
        AUTO_FD root = open(folders->items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        total += fs_measure_tree(root, "", INODE_SIZE);
    }
    return total;
}

uint64_t watch_measure_deleted(int process, struct table *seen)
{
    AUTO_FD folder = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRV names = {0};
    if (folder < 0 || fs_list(folder, ".", &names, NULL) < 0)
        return 0;
    uint64_t total = 0;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FD file = openat(folder, names.items[i], O_PATH | O_CLOEXEC);
        struct stat st;
        struct statfs fs;
        if (file < 0 || fstat(file, &st) < 0 || !S_ISREG(st.st_mode) || st.st_nlink > 0 ||
            fstatfs(file, &fs) < 0 || fs.f_type != OVERLAYFS_SUPER_MAGIC)
            continue;
        AUTO_FREE char *key = xasprintf("%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
        if (!table_has(seen, key))
            total += (uint64_t)st.st_blocks * BLOCK_SIZE;
        table_put(seen, key, NULL);
    }
    return total;
}
