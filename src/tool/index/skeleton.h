/* The map as text: the best files, each with its best symbols, within a budget. */
#pragma once

#include "tool/index/rank.h"

/* Adds at most `tokens` tokens, and no more bytes than the context allows. Returns the tokens. */
size_t index_skeleton(const struct files_context *context, const struct index_ranking *ranking,
                      size_t tokens, struct buf *out);

/* An estimate for one line, meant to lie above what common tokenisers count. */
size_t index_count_tokens(const char *text, size_t len);
