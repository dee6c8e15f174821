/* Signatures in few bytes, for a large map. */
#pragma once

#include "common/base/buf.h"

/* Leaves out a function's keyword, Python's "self", optional spaces and the modules of types:
 * "def f(self, a: ast.Name) -> int" becomes "f(a:Name)->int". */
void index_add_terse(struct buf *out, const char *signature);
