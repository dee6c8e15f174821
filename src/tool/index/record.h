/* All that the index keeps about one file's content, in one block that the cache stores as it is.
 */
#pragma once

#include "tool/files/lines.h"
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
    uint32_t text_key[2]; /* hash_bytes() of index_add_embedded_text(), or 0 if it gets no vector */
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
/* What an embedding model reads of a function or a class: the name of what holds it, its line of
 * documentation and the start of its text, as one line of UTF-8. */
void index_add_embedded_text(struct buf *out, const struct index_record *record,
                             const struct index_symbol *symbol, const struct files_lines *lines);

/* Points `out` into a block that is aligned to 4 bytes. It comes from a process in which a parser
 * may have run wild: false unless it is well formed. */
bool index_record_open(const char *block, size_t size, struct index_record *out);
