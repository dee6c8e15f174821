/* Bringing many files to the disk without syncing the whole file system. */
#pragma once

#include "common/base/error.h"

#include <linux/aio_abi.h>

/* Writes start at once, and are awaited in batches. It starts as {0}. */
struct box_flusher {
    int *fds;
    size_t count;
    size_t total;
    aio_context_t aio; /* or 0 */
};

#define AUTO_BOX_FLUSHER CLEANUP(box_flusher_free) struct box_flusher

/* A file or a folder is on the disk once box_flusher_wait() has succeeded. Both set errno. */
int box_flusher_add(struct box_flusher *flusher, int fd);
int box_flusher_wait(struct box_flusher *flusher);
void box_flusher_free(struct box_flusher *flusher);

/* Flushes one volume of a sealed layer, unless that has been done. */
int box_layer_flush(int layers_fd, const char *id, const char *key, struct error *err);
bool box_layer_is_flushed(int layers_fd, const char *id, const char *key);
/* Only saves work later, so it cannot fail. */
void box_layer_mark_flushed(int layers_fd, const char *id, const char *key);
