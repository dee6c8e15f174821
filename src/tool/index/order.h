/* Orders the symbols of ranked files. */
#pragma once

#include "tool/index/rank.h"

/* How late the symbol in some place of its file's order comes among those of all files. Both
 * numbers count from 0. */
double index_lateness(size_t file_rank, double place);

struct index_choice {
    const struct index_ranked *ranked;
    const struct index_symbol *symbol;
    double lateness;
};

/* The best `*count` symbols of all files whose kind is `last_kind` or an earlier one, best first.
 * Sets `*count` to how many there are. The caller frees the array. */
struct index_choice *index_best_symbols(const struct index_ranking *ranking,
                                        enum index_kind last_kind, size_t *count);

/* Orders the symbols of one file; higher is better. */
double index_symbol_score(const struct index_ranking *ranking, const struct index_ranked *ranked,
                          uint32_t symbol);
