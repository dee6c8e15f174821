/* The grammar check behind json_parse(). */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

/* Checks that `text` is one JSON value, and adds to `clean` a copy that cJSON reads correctly. */
int json_scan(const char *text, size_t len, bool lossy, struct buf *clean, struct error *err);
