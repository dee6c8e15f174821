/* All that the index keeps about one file's content, in one block that the cache stores as it is.
 */
#pragma once

#include "tool/index/outline.h"

/* A definition with a longer name is left out. */
enum { INDEX_NAME_MAX = 500 };

struct index_symbol {
    uint32_t name, signature, doc; /* offsets in `strings` */
    uint32_t hash;                 /* of the name */
    uint32_t line, last_line;
    uint32_t body_line; /* where the signature ends */
    uint32_t parent;    /* 1 + the index of the symbol that holds it, or 0 */
    uint32_t kind;
};

struct index_record {
    const struct index_symbol *symbols; /* in the order of the text */
    const struct index_count *terms;
    const struct index_count *references;
    const char *strings; /* the first is the list of imports */
    uint32_t symbol_count, term_count, reference_count;
    uint32_t length; /* in terms */
};

/* Adds a block to `out`, whose size is a multiple of 4. `language` may be NULL. */
void index_record_build(const struct buf *text, const struct index_language *language,
                        struct index_outline *outline, struct buf *out);
/* Points `out` into a block that is aligned to 4 bytes. The block may be forged: false unless it is
 * well formed, and costs no more to use than the record of a file of `source_size` bytes could. */
bool index_record_open(const char *block, size_t size, size_t source_size,
                       struct index_record *out);
