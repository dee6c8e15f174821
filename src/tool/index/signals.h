/* The ways in which a query can point at a file. Each fills in its signals, at any scale. */
#pragma once

#include "tool/index/rank.h"

/* These need the files in the index's order. The first also sets the term weights. */
void index_signal_text(struct index_ranking *ranking);
void index_signal_file_names(struct index_ranking *ranking);
void index_signal_definitions(struct index_ranking *ranking);
void index_signal_paths(struct index_ranking *ranking);

/* Reads the first `count` files again, for what the index is too coarse to hold. */
void index_signal_passages(struct index_ranking *ranking, size_t count);

/* How much the query stresses a term or a name. */
double index_stress(const struct index_clue *clue);
/* BM25's worth of `count` occurrences, in a text of `relative_length` times the usual. */
double index_saturate(double count, double relative_length);
