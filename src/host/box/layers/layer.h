/* One volume's part of a layer: the tree ID/KEY that OverlayFS reads, the index ID/KEY.index that
 * lists it with the merge bases, and ID/KEY.bases with their content. */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"
#include "host/box/layers/view.h"

/* Values of box_entry.layer besides a position in a stack. */
enum {
    BOX_NO_LAYER = -1, /* the entry holds only a base: a host path below one that covers it */
    BOX_MADE_UP = -2,  /* a folder that is in no layer yet */
};

enum {
    BOX_ID_DIGITS = 12,
    BOX_LARGE_FILE = 256 << 10,
    BOX_KEPT_FILE = 256 << 20, /* the largest base whose content is kept */
    /* Each path is held whole, so memory would grow with the square of a tree's depth. */
    BOX_LONGEST_PATH = 16 * 1024,
};

/* The name under which a layer holds the workspace. */
#define BOX_WORKSPACE_KEY "w"

#define BOX_XATTR_OPAQUE "user.overlay.opaque"
#define BOX_XATTR_ORIGIN "user.overlay.origin"

/* In an index, `covers` is the layer's own: a whiteout, an opaque folder or anything but a folder.
 */
struct box_index {
    struct box_entry *entries;
    size_t count;
};

struct box_layer {
    int tree;     /* O_PATH */
    int bases;    /* -1 if no content was kept */
    bool is_live; /* a jail may be writing to it */
};

#define AUTO_BOX_INDEX CLEANUP(box_index_free) struct box_index
#define AUTO_BOX_LAYER CLEANUP(box_layer_close) struct box_layer
#define BOX_LAYER_CLOSED ((struct box_layer){.tree = -1, .bases = -1})

/* Both add to the index, marking each entry as coming from `position`. */
int box_index_parse(const char *text, size_t len, int position, struct box_index *index,
                    struct error *err);
int box_index_read(int layers_fd, const char *id, const char *key, int position,
                   struct box_index *index, struct error *err);
/* One record, with its NUL. */
bool box_index_parse_entry(const char *text, int position, struct box_index *index);
void box_index_print_entry(struct buf *out, const struct box_entry *entry);
/* The first is for a new layer, and adds its files' checksums. The second is for a sealed one. */
int box_index_write(int layers_fd, const char *id, const char *key, struct box_index *index,
                    struct error *err);
int box_index_replace(int layers_fd, const char *id, const char *key, const struct box_index *index,
                      struct error *err);
/* Roughly what copying the layer costs, in bytes; 0 if its index cannot be read. */
uint64_t box_index_weight(int layers_fd, const char *id, const char *key);
void box_index_free(struct box_index *index);

/* "ID/KEY" and the suffix, which the caller frees. */
char *box_layer_file(const char *id, const char *key, const char *suffix);

int box_layer_open(int layers_fd, const char *id, const char *key, struct box_layer *out,
                   struct error *err);
/* The tree alone. Returns -1 and sets errno. */
int box_layer_open_tree(int layers_fd, const char *id, const char *key);
/* 1 or 0, which is also the answer for what is no folder. Returns -1 and sets errno. */
int box_layer_is_opaque(int dir, const char *name);
bool box_layer_is_whiteout(const struct stat *st);
/* Both return -1 and set errno. The folder's mode is 0700. */
int box_layer_make_whiteout(int dir, const char *name);
int box_layer_make_folder(int dir, const char *name, bool opaque);
/* Starts the file of base content anew. Returns -1 and sets errno. */
int box_layer_create_bases(int layers_fd, const char *id, const char *key);
void box_layer_close(struct box_layer *layer);

/* 1 if the tree has the entry at its size, and with `reads_content` its checksum; else 0. Returns
 * -1 and sets errno. */
int box_layer_holds(int tree, const struct box_entry *entry, bool reads_content);

/* Appends up to `len` bytes of one file, from `offset`, to another, with holes in place of zeros.
 * Returns how many, or -1. */
int64_t box_layer_append(int from, uint64_t offset, uint64_t len, int to);
