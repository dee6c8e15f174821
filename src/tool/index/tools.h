/* The index's tools. The `data` of their context is a struct index_settings. */
#pragma once

#include "tool/index/index.h"

enum { INDEX_TOKENS_DEFAULT = 2000 };

extern const struct files_tool index_map_tool, index_symbol_tool;

/* Takes a query, and gives what `cordon map` prints. */
int index_map(const struct files_context *context, const struct buf *query, struct buf *out,
              struct error *err);

/* Only brings the cache up to date. */
int index_fill_cache(const struct files_context *context, const struct buf *input, struct buf *out,
                     struct error *err);

/* Gives what works, as JSON, for `cordon doctor`. */
int index_report_parsers(const struct files_context *context, const struct buf *input,
                         struct buf *out, struct error *err);

/* Takes a JSON object with any of "paths", "names" and "query", and gives a JSON array of the
 * functions that lie in those files, have such a name or class, or are among the best for the
 * query. A path may lack its first folders, or have more. With "statements": true, each also has
 * the lines on which its statements start. */
int index_functions(const struct files_context *context, const struct buf *input, struct buf *out,
                    struct error *err);

/* For the context's `check_syntax`. */
void index_check_syntax(const struct files_context *context, const char *path,
                        const struct buf *before, const struct buf *after, struct buf *warnings);
