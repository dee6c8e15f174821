/* Ranking by meaning. The host embeds the query and the definitions; this compares the vectors that
 * are in its cache, and asks for those that are not. */
#pragma once

#include "tool/index/rank.h"

/* Fills in each file's `meanings` and its signal. Returns how many definitions have no vector. */
size_t index_signal_meaning(struct index_ranking *ranking, const struct index_settings *settings);

/* Once the files are ranked, adds the request that common/wire/retrieval.h describes. */
void index_ask_for_texts(const struct index_ranking *ranking, size_t missing, struct buf *out);
