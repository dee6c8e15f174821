/* Changing single paths of a stack. The layers that hold them are written anew as one, and older
 * ones stay. */
#pragma once

#include "host/box/layers/layer.h"

/* box_rewrite_and_rebase() describes `from`, `paths` and `rebased`. */
struct box_rewrite {
    int layers_fd;
    const char *key;
    const char *source; /* the host's folder beneath the stack, or NULL */
    const struct box_view *from;
    const struct strv *paths;
    const struct strv *rebased;
};

/* Turns `layers`, a list of ids, into the new stack. */
int box_rewrite_stack(const struct box_rewrite *job, struct strv *layers, struct error *err);
