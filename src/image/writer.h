/* Changing the store. All is made under another name and renamed, so whatever has its name is
 * whole. Any number of pulls may write at once, also from machines that share the folder. */
#pragma once

#include "host/image/store.h"

struct writer {
    char *store;
    int lock;
    /* Scratch folders that go with the writer. A layer is unpacked in the first, in the state
     * folder, since a shared store could not hold an overlay. The second lies in the store. */
    char *local, *near;
    int local_lock, near_lock;
    struct strv marks; /* of the layers that have yet to reach the disk */
};

#define WRITER_CLOSED ((struct writer){.lock = -1, .local_lock = -1, .near_lock = -1})
#define AUTO_WRITER CLEANUP(writer_close) struct writer

/* Also clears away what a kill or a power cut has left. To remove anything, be `alone`. */
int writer_open(bool alone, struct writer *out, struct error *err);
void writer_close(struct writer *writer);

/* A layer goes by its ChainID, in hex. */

/* Waits until nobody else is making the layer. Closing the result lets the next go on. */
int writer_lock_layer(const struct writer *writer, const char *chain, struct error *err);
/* The bytes that a layer takes, or -1 if the store lacks it. */
int64_t writer_layer_size(const char *store, const char *chain);
/* Call it before unpacking. */
int writer_begin_layer(struct writer *writer, const char *chain, struct error *err);
/* Takes `folder` over, which lies in the local scratch folder. */
int writer_add_layer(struct writer *writer, const char *chain, const char *folder, uint64_t bytes,
                     struct error *err);

int writer_put_json(const char *path, const cJSON *item, struct error *err);
/* Removes the layers that no image has. */
int writer_sweep(const struct writer *writer, struct error *err);
