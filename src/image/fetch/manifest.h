/* The documents of the OCI image specification, and Docker's that came before them. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"

/* The first is what the distribution specification asks registries to take. OverlayFS could stack
 * more layers, but Docker stops here too, and the mount's options must fit in a page. */
enum { MANIFEST_MAX_BYTES = 4 << 20, MANIFEST_MAX_LAYERS = 127 };

/* It borrows from its document. */
struct descriptor {
    const char *digest;
    uint64_t size;
};

int manifest_read_descriptor(const cJSON *item, struct descriptor *out, struct error *err);
/* Finds the entry of an index that is for this machine. */
int manifest_choose_platform(const cJSON *index, struct descriptor *out, struct error *err);
/* Leaves in the index of a layout only the entries with this tag. NULL will do for "latest", and
 * for a layout's only tag. */
int manifest_keep_tag(cJSON *index, const char *tag, struct error *err);
/* Checks that a configuration is for this machine. Adds the digests of its layers' archives, oldest
 * first, and its variables. */
int manifest_read_config(const cJSON *config, struct strv *diff_ids, struct strv *env,
                         struct error *err);
