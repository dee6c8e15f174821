/* What a parser found in one file, as places in its text. */
#pragma once

#include "tool/index/language.h"
#include "tool/index/tally.h"
#include "tool/index/words.h"

/* Where a parser reports one place twice, the earlier kind counts. */
enum index_kind {
    INDEX_FUNCTION,
    INDEX_CLASS,
    INDEX_MODULE, /* holds definitions but defines no name: a namespace, an impl block */
    INDEX_PROTOTYPE,
    INDEX_TYPE,
    INDEX_CONSTANT,
    INDEX_VARIABLE, /* counts as a constant if its name has no small letter */
    INDEX_MEMBER,   /* of an enumeration */
    INDEX_KIND_COUNT,
};

struct index_definition {
    enum index_kind kind;
    struct index_word name; /* empty for a mere body, whose definitions are left out */
    uint32_t start, end;    /* offsets of the whole */
    uint32_t body;          /* where the signature ends */
};

struct index_outline {
    struct index_definition *definitions;
    size_t count;
    struct index_word *imports;
    size_t import_count;
    struct index_tally references;
    bool has_references; /* without a parser that tells, every word counts as one */
};

#define AUTO_OUTLINE CLEANUP(index_outline_free) struct index_outline

void index_outline_free(struct index_outline *outline);

/* No string that the next three add is longer, with every byte escaped. */
enum { INDEX_STRING_MAX = 1000 };

/* These add one line of printable text, or nothing. `language` may be NULL. */
void index_add_signature(struct buf *out, const struct buf *text,
                         const struct index_language *language,
                         const struct index_definition *definition);
void index_add_doc(struct buf *out, const struct buf *text, const struct index_language *language,
                   const struct index_definition *definition);
void index_add_imports(struct buf *out, const struct index_outline *outline);
