/* The layer that is generated for a volume each time that it is mounted. */
#pragma once

#include "common/base/error.h"
#include "common/wire/plan.h"

struct layer {
    char *path; /* its folder, which is made on first use */
    int root;   /* -1 until then */
    int host;   /* the folder whose modes and times the parents take, or -1; borrowed */
    struct strv parents;
};

#define AUTO_LAYER CLEANUP(layer_free) struct layer

int layer_make(struct layer *layer, struct error *err);
/* Adds an entry and its missing parents. A later entry replaces an earlier one. */
int layer_add(struct layer *layer, const struct jail_generated *generated, struct error *err);
/* Adds a folder or an empty file to mount on, unless the layer has one. */
int layer_add_point(struct layer *layer, const char *path, bool folder, struct error *err);
/* Gives the parents the host's times; call it after the last addition. */
void layer_finish(struct layer *layer);
void layer_free(struct layer *layer);

/* Makes a file that is not there yet. Returns -1 and sets errno. */
int layer_write_file(int dir, const char *name, const struct buf *content, mode_t mode);
