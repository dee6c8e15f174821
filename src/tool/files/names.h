/* Names that only look the same. A model cannot see which space, quote or form of an accent a name
 * has, so it types the usual one. */
#pragma once

#include "tool/files/tool.h"

/* Gives `path` with each missing component replaced by the one name there that looks like it, and
 * then says so in `notes`. Several such names are an error. The caller frees the result. */
int files_true_name(const struct files_context *context, const char *path, char **out,
                    struct buf *notes, struct error *err);
