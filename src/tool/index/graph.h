/* The reference graph. Rank flows from a file to the names that it uses, and from a name to the
 * files that define it. Keeping the names as nodes makes the graph as large as the references,
 * where edges from file to file would grow with users times definers. */
#pragma once

#include "tool/index/index.h"

struct index_name {
    uint32_t definers; /* files */
    uint32_t last_definer;
    uint32_t users;
    double rank; /* what flowed through it in the last index_graph_rank() */
};

struct index_edge {
    uint32_t name;
    float share;
};

struct index_edges {
    struct index_edge *items;
    size_t count;
    size_t *starts; /* file i has those from starts[i] up to starts[i + 1] */
};

struct index_graph {
    struct index_tally numbers; /* from a name's hash to 1 + its index in `names` */
    struct index_name *names;
    size_t name_count;
    size_t file_count;
    struct index_edges uses, definitions;
};

#define AUTO_GRAPH CLEANUP(index_graph_free) struct index_graph

void index_graph_build(const struct index *index, struct index_graph *out);
void index_graph_free(struct index_graph *graph);

/* NULL if no file defines it. */
const struct index_name *index_graph_name(const struct index_graph *graph, uint32_t hash);

/* Personalised PageRank. `seeds` and `ranks` have a value for each file, and each sums to 1. */
void index_graph_rank(struct index_graph *graph, const double *seeds, double damping,
                      double *ranks);
