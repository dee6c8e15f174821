/* All use of syntax trees, for the children of index_isolate(). Each function returns false if
 * there is no grammar, or if the text is too long. */
#pragma once

#include "tool/index/outline.h"
#include "tool/index/parsers.h"

enum { INDEX_SOURCE_MAX = 1 << 20 };

bool index_tree_outline(struct index_parsers *parsers, const struct index_language *language,
                        const struct buf *text, struct index_outline *out);

/* Adds, as uint32_t and in order, the number of each line before which a statement may be put. */
bool index_tree_statements(struct index_parsers *parsers, const struct index_language *language,
                           const struct buf *text, struct buf *lines);

struct index_faults {
    size_t count;
    /* The first fault that reaches `from`; or failing that, the last one. */
    uint32_t offset;
    const char *problem;
    const char *missing; /* the token, if that is the problem */
};

bool index_tree_faults(struct index_parsers *parsers, const struct index_language *language,
                       const struct buf *text, size_t from, struct index_faults *out);
