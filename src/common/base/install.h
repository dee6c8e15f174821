/* Where cordon's own programs and data files are: in the installed folders, or in the build tree
 * when it runs from there. Returned paths are absolute and belong to the caller; they may not
 * exist. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

/* "cordon", or a helper such as "cordon-review". */
char *install_program(const char *name);
/* A data file or folder, by its path in the source tree: "policy/default.json". */
char *install_data(const char *name);
/* The folder of cordon's own Tree-sitter grammars. */
char *install_grammars(void);

int install_read_data(const char *name, struct buf *out, struct error *err);
