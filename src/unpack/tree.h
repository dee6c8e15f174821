/* Applying a layer to a tree, as the OCI image specification describes it. Every link resolves as
 * if the tree were the root. */
#pragma once

#include "common/base/error.h"

#include <archive.h>

/* Reads a tar archive through `read`, and gives the bytes that its entries take. Past `max` of
 * them, the code is EFBIG. The umask must be 0. */
int tree_apply(int root, archive_read_callback *read, void *context, uint64_t max, uint64_t *bytes,
               struct error *err);

/* Opens a path of the tree. Returns -1 and sets errno. */
int tree_open(int root, const char *path, int flags);
