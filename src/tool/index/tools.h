/* The index's tools. The `data` of their context is a struct index_settings. */
#pragma once

#include "tool/index/index.h"

enum { INDEX_TOKENS_DEFAULT = 2000 };

extern const struct files_tool index_map_tool, index_symbol_tool;

enum index_map_form { INDEX_MAP_TEXT, INDEX_MAP_JSON, INDEX_MAP_EXPLAINED };

/* What `cordon map` prints. */
int index_map(const struct files_context *context, const struct buf *query,
              enum index_map_form form, struct buf *out, struct error *err);

/* For the context's `check_syntax`. */
void index_check_syntax(const struct files_context *context, const char *path,
                        const struct buf *before, const struct buf *after, struct buf *warnings);
