#include "agent/tools/logs.h"

#include "common/base/fs.h"
#include "common/base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define UNFINISHED "running"

enum { MAX_LOG = 256 << 20, MAX_FOLDER = 512 << 20 };

char *logs_folder(const struct box *box)
{
    return path_join(box_folder(box), "agent/logs");
}

struct log logs_begin(const char *folder)
{
    return (struct log){.folder = folder, .fd = -1};
}

void logs_add(struct log *log, const char *bytes, size_t len)
{
    if (log->incomplete)
        return;
    if (log->fd < 0) {
        AUTO_FREE char *path = path_join(log->folder, UNFINISHED);
        log->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    }
    log->size += len;
    log->incomplete = log->size > MAX_LOG || fd_write_all(log->fd, bytes, len) < 0;
}

static long newest_number(const char *folder)
{
    AUTO_STRV names = {0};
    long newest = 0;
    fs_list(AT_FDCWD, folder, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        long number = strtol(names.items[i], NULL, 10);
        newest = number > newest ? number : newest;
    }
    return newest;
}

static void drop_oldest(const char *folder, long newest)
{
    uint64_t total = 0;
    for (long number = newest; number > 0; number--) {
        AUTO_FREE char *path = xasprintf("%s/%ld.log", folder, number);
        struct stat st;
        if (stat(path, &st) < 0)
            return;
        total += st.st_size;
        if (total > MAX_FOLDER)
            unlink(path);
    }
}

long logs_end(struct log *log, bool keep)
{
    if (log->fd < 0)
        return 0;
    AUTO_FREE char *path = path_join(log->folder, UNFINISHED);
    fd_close(&log->fd);
    if (keep) {
        long number = newest_number(log->folder) + 1;
        AUTO_FREE char *kept = xasprintf("%s/%ld.log", log->folder, number);
        if (rename(path, kept) == 0) {
            drop_oldest(log->folder, number);
            return number;
        }
    }
    unlink(path);
    return 0;
}
