/* Turns files into records, in one isolated process for each core. */
#pragma once

#include "tool/index/index.h"

/* The key under which the cache holds the record of this content. */
uint64_t index_content_key(uint64_t seed, const struct index_file *file, const struct buf *text);

/* Gives each file its record and puts that in the cache, where an empty block stands for a file
 * that is left out. A file that ends its parser is taken again as if there were no grammar. */
void index_parse_files(struct index_file *const *files, size_t count, struct index_parsers *parsers,
                       uint64_t seed, struct index_cache *cache);
