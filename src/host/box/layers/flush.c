#include "host/box/layers/flush.h"

#include "common/base/fs.h"
#include "host/box/layers/access.h"
#include "host/box/layers/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BATCH = 128,
    /* Ending an AIO context takes tens of milliseconds, which only many files make up for. */
    MANY = 512,
};

int box_flusher_add(struct box_flusher *flusher, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -1;
    *PUSH(flusher->fds, flusher->count) = copy;
    sync_file_range(copy, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (++flusher->total == MANY && syscall(SYS_io_setup, BATCH, &flusher->aio) < 0)
        flusher->aio = 0;
    return flusher->count < BATCH ? 0 : box_flusher_wait(flusher);
}

/* Lets the disk answer a whole batch at once. Returns for how many of the first files it has, or
 * -1. */
static long flush_together(const struct box_flusher *flusher)
{
    struct iocb requests[BATCH], *pointers[BATCH];
    for (size_t i = 0; i < flusher->count; i++) {
        requests[i] =
            (struct iocb){.aio_lio_opcode = IOCB_CMD_FSYNC, .aio_fildes = (__u32)flusher->fds[i]};
        pointers[i] = &requests[i];
    }
    long started = syscall(SYS_io_submit, flusher->aio, flusher->count, pointers);
    for (long i = 0; i < started; i++) {
        struct io_event event = {0};
        if (TEMP_FAILURE_RETRY(syscall(SYS_io_getevents, flusher->aio, 1L, 1L, &event, NULL)) < 0)
            return -1;
        errno = (int)-event.res;
        if (errno && errno != EINVAL)
            return -1;
    }
    return started < 0 ? 0 : started;
}

static void close_batch(struct box_flusher *flusher)
{
    for (size_t i = 0; i < flusher->count; i++)
        fd_close(&flusher->fds[i]);
    free(TAKE(flusher->fds));
    flusher->count = 0;
}

int box_flusher_wait(struct box_flusher *flusher)
{
    long done = flusher->aio ? flush_together(flusher) : 0;
    /* EINVAL is a file system that has nothing to flush. */
    while (done >= 0 && (size_t)done < flusher->count)
        done = fsync(flusher->fds[done]) < 0 && errno != EINVAL ? -1 : done + 1;
    close_batch(flusher);
    return done < 0 ? -1 : 0;
}

void box_flusher_free(struct box_flusher *flusher)
{
    close_batch(flusher);
    if (flusher->aio)
        syscall(SYS_io_destroy, flusher->aio);
    *flusher = (struct box_flusher){0};
}

static int add_path(struct box_flusher *flusher, int dir, const char *path)
{
    AUTO_FD fd = box_access_open(dir, path, O_RDONLY);
    return fd < 0 ? -1 : box_flusher_add(flusher, fd);
}

bool box_layer_is_flushed(int layers_fd, const char *id, const char *key)
{
    AUTO_FREE char *mark = box_layer_file(id, key, ".flushed");
    return faccessat(layers_fd, mark, F_OK, 0) == 0;
}

void box_layer_mark_flushed(int layers_fd, const char *id, const char *key)
{
    AUTO_FREE char *mark = box_layer_file(id, key, ".flushed");
    mknodat(layers_fd, mark, S_IFREG | 0600, 0);
}

int box_layer_flush(int layers_fd, const char *id, const char *key, struct error *err)
{
    if (box_layer_is_flushed(layers_fd, id, key))
        return 0;
    AUTO_BOX_INDEX index = {0};
    AUTO_BOX_LAYER layer = BOX_LAYER_CLOSED;
    AUTO_BOX_FLUSHER flusher = {0};
    if (box_index_read(layers_fd, id, key, 0, &index, err) < 0 ||
        box_layer_open(layers_fd, id, key, &layer, err) < 0)
        return -1;
    /* Links and whiteouts cannot be opened, and go with their folder. */
    for (size_t i = 0; i < index.count; i++) {
        const struct box_entry *entry = &index.entries[i];
        if ((entry->now.type == BOX_FILE || entry->now.type == BOX_FOLDER) &&
            add_path(&flusher, layer.tree, entry->path) < 0)
            return error_sys(err, "cannot flush %s to disk", entry->path);
    }
    AUTO_FREE char *name = box_layer_file(id, key, ".index");
    if ((layer.bases >= 0 && box_flusher_add(&flusher, layer.bases) < 0) ||
        add_path(&flusher, layer.tree, "") < 0 || add_path(&flusher, layers_fd, name) < 0 ||
        add_path(&flusher, layers_fd, id) < 0 || add_path(&flusher, layers_fd, "") < 0 ||
        box_flusher_wait(&flusher) < 0)
        return error_sys(err, "cannot flush layer %s to disk", id);
    box_layer_mark_flushed(layers_fd, id, key);
    return 0;
}
