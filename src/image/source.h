/* Where an image comes from: a registry, an OCI layout, or an archive of either a layout or of what
 * `docker save` writes. */
#pragma once

#include "image/fetch/manifest.h"

struct source_layer {
    char *digest;  /* of the blob; "" in what `docker save` writes */
    uint64_t size; /* of the blob; 0 if that is not known */
    char *file;    /* in the folder */
};

struct source {
    struct buf config;
    struct source_layer *layers; /* the oldest first */
    size_t layer_count;

    struct registry *registry;
    char *folder;      /* without a registry */
    bool is_extracted; /* the folder's links are a stranger's */
};

#define AUTO_SOURCE CLEANUP(source_free) struct source

/* Reads the image's documents. An archive of up to `max_bytes` is extracted below `scratch`. */
int source_open(const char *reference, const char *scratch, uint64_t max_bytes, struct source *out,
                struct error *err);
/* Gives a file with the layer's blob, which the caller frees. From a registry, that is `download`,
 * and its digest has been checked. */
int source_get_layer(const struct source *source, size_t index, const char *label,
                     const char *download, char **file, struct error *err);
void source_free(struct source *source);
