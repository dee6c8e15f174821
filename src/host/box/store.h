/* The state folder, and in it one store for each workspace: its boxes, and the layers that they
 * share. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

enum { BOX_FORMAT = 1 };

struct box_store {
    char *state; /* absolute and free of links, like the next two */
    char *folder;
    char *layers;
    int fd;
    int layers_fd;
};

#define BOX_STORE_CLOSED ((struct box_store){.fd = -1, .layers_fd = -1})
#define AUTO_BOX_STORE CLEANUP(box_store_close) struct box_store

/* The state folder, once its format is known to be this program's. Without `create` it may not
 * exist. The caller frees it. */
int box_state_folder(bool create, char **out, struct error *err);

/* Without `create`, a workspace that has no store is an error with code ENOENT. */
int box_store_open(const char *workspace_root, bool create, struct box_store *out,
                   struct error *err);
void box_store_close(struct box_store *store);
/* Whether the workspace's store holds this name. It is far cheaper than opening the store. */
bool box_store_has(const char *workspace_root, const char *name);

/* Where a workspace's store is, or would be. The caller frees it. */
char *box_store_folder(const char *state, const char *root);
/* Makes it the store of another root. Nobody may be using it, and its paths are stale afterwards.
 */
int box_store_move(const struct box_store *store, const char *workspace_root, struct error *err);

/* Adds the root of each workspace that has a store. */
int box_store_list(struct strv *roots, struct error *err);

/* Hold the store from making or choosing a layer until a journal names it; a sweep holds it alone.
 * Returns a descriptor, and closing that lets go. */
int box_store_hold(const struct box_store *store, bool alone, struct error *err);

/* The short name under which a volume is stored. The caller frees it. */
char *box_volume_key(const char *volume);
