/* list_files, which view_file falls back on for a folder. */
#pragma once

#include "tool/files/tool.h"

/* `path` and `glob` may be NULL. */
int files_list(const struct files_context *context, const char *path, const char *glob,
               struct buf *answer, struct error *err);
