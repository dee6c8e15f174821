/* What a jail gets under /run/cordon for an agent's tools and for checks. */
#pragma once

#include "host/image/store.h"
#include "host/sandbox/sandbox.h"
#include "host/sandbox/share.h"

/* Adds to `out`, which may be `plan` itself, the mounts that the options ask for. */
int sandbox_tools_add(const struct box *box, const struct image *image,
                      const struct sandbox_options *options, const struct jail_plan *plan,
                      struct jail_plan *out, struct error *err);
/* Adds the same to another cordon's jail, which is running. */
int sandbox_tools_show(const struct image *image, const struct sandbox_options *options,
                       const struct jail_plan *plan, struct share *share, struct error *err);
/* As sandbox_cache(). */
char *sandbox_tools_cache(const struct box *box, const struct jail_plan *plan, const char *kind);
