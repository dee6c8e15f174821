/* Orders an index's files for a query. docs/map.md has the method. */
#pragma once

#include "tool/index/clues.h"
#include "tool/index/graph.h"

/* A file's score is the weighted sum of these, each of which lies between 0 and 1. */
enum index_signal {
    /* What the query points at directly, which seeds the graph. */
    INDEX_BY_TEXT,
    INDEX_BY_TITLE,
    INDEX_BY_CODE,
    INDEX_BY_FILE_NAME,
    INDEX_BY_DEFINITION,
    INDEX_BY_PATH,
    INDEX_BY_FRAME,

    INDEX_BY_GRAPH,
    INDEX_BY_ROLE,
    INDEX_BY_MEANING,

    /* Only for the files that are best by the rest. */
    INDEX_BY_SYMBOLS,
    INDEX_BY_PASSAGE,
    INDEX_BY_PHRASE,
    INDEX_SIGNAL_COUNT,
};

struct index_weight {
    const char *name;
    double value;
};

extern const struct index_weight index_weights[INDEX_SIGNAL_COUNT];

struct index_ranked {
    const struct index_file *file;
    double signals[INDEX_SIGNAL_COUNT];
    double score;
    double *passages; /* for the best files, how well each symbol's own text matches; else NULL */
    float *meanings;  /* given a query's vector, how near each symbol is, or NAN; else NULL */
};

struct index_ranking {
    struct index_ranked *files; /* best first, once ranked; until then in the index's order */
    size_t count;
    struct index_clues clues;
    struct index_graph graph;
    double *term_weights; /* for each of the query's terms: its stress times its rarity */
};

#define AUTO_RANKING CLEANUP(index_ranking_free) struct index_ranking

/* The query may be empty. The index must outlive the result. */
int index_rank(const struct index *index, const struct index_settings *settings,
               const struct buf *query, struct index_ranking *out, struct error *err);
void index_ranking_free(struct index_ranking *ranking);
