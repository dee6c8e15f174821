/* Which files of the sealed layers some stack still shows, and freeing the rest. */
#pragma once

#include "common/base/table.h"
#include "host/box/layers/layer.h"

/* It starts as {layers_fd, smallest}. */
struct box_usage_map {
    int layers_fd;
    uint64_t smallest;   /* smaller files are passed over */
    struct table layers; /* by "ID/KEY" */
    struct table inodes; /* of the files that are kept */
};

struct box_cost {
    uint64_t files;
    uint64_t bases;
};

#define AUTO_BOX_USAGE_MAP CLEANUP(box_usage_free) struct box_usage_map

/* Adds to `cost` the bytes that a stack needs beyond those of the stacks kept so far. With `keeps`,
 * it is then one of them. */
int box_usage_add(struct box_usage_map *map, const char *key, const struct strv *ids, bool keeps,
                  struct box_cost *cost, struct error *err);
/* Removes the files that no kept stack shows. Every stack of the store must have been kept. */
int box_usage_reclaim(struct box_usage_map *map, struct error *err);
void box_usage_free(struct box_usage_map *map);
