/* The images that have been pulled, for those who use them. Only cordon-image writes to the store,
 * which docs/format.md describes. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"
#include "host/policy/image_key.h"

enum { IMAGE_FORMAT = 1, IMAGE_RECORD_MAX = 16 << 20 };

/* The store's folders. */
#define IMAGE_RECORDS "images"
#define IMAGE_NAMES "names"
#define IMAGE_LAYERS "layers"
#define IMAGE_UNFLUSHED "unflushed"

struct image {
    char *id;           /* the SHA-256 of its configuration, in hex */
    char *volume;       /* the name under which a box keeps its changes to it */
    struct strv layers; /* absolute folders, the newest first */
    cJSON *record;      /* with "env", "passwd", "group" and "missing_shell" */
    int hold;           /* keeps it from being removed */
};

#define AUTO_IMAGE CLEANUP(image_free) struct image

/* Where the store is, or would be. The caller frees it. */
int image_store_folder(char **out, struct error *err);

/* `reference` is as policy_spell_image() gives it. The code is ENOENT unless the store has the
 * image as its folder or archive now holds it. */
int image_open(const char *reference, struct image **out, struct error *err);
/* Pulls it first if need be. With an `id`, it is that image or an error. */
int image_obtain(const char *reference, const char *id, uint64_t max_size, struct image **out,
                 struct error *err);
void image_free(struct image **image);

/* Each gives its result to the caller. */

/* The path in a reference to a folder or an archive, else NULL. `selector` points at the tag or
 * name that follows it, or is NULL. */
char *image_local_path(const char *reference, const char **selector);
/* A text that changes with the content of such a folder or archive, else "". */
char *image_local_stamp(const char *reference);
/* The file that says which image a reference stands for. */
char *image_name_file(const char *store, const char *reference);
/* The id of the image that a reference last stood for, or NULL. `stamp` may be NULL for any. */
char *image_find_id(const char *store, const char *reference, const char *stamp);
/* Marks in IMAGE_UNFLUSHED start with this. */
char *image_boot_id(void);

/* Adds the marks of the layers that had not reached the disk when the machine last went down. */
void image_list_torn(const char *store, struct strv *marks);
