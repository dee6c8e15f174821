/* The index of a project as it is now: a record for each file that people wrote. */
#pragma once

#include "tool/files/walk.h"
#include "tool/index/cache.h"
#include "tool/index/parsers.h"
#include "tool/index/record.h"

enum index_map_form { INDEX_MAP_TEXT, INDEX_MAP_JSON, INDEX_MAP_EXPLAINED };

/* What the index's tools find in the `data` of their context. */
struct index_settings {
    struct index_parsers *parsers;
    const char *cache; /* a folder, or NULL */
    size_t tokens;     /* these two are for a map */
    enum index_map_form form;
    /* These two are set together: a file of vectors, and the query's as hex digits. */
    const char *vectors, *query_vector;
    /* What may be asked of the host; see common/wire/retrieval.h. Once the request is not empty,
     * the answer does not count. */
    bool asks_index, asks_texts;
    struct buf *request;
};

struct index_file {
    const char *path; /* absolute */
    const char *name; /* relative to the root */
    enum index_role role;
    struct index_record record;
};

struct index {
    struct index_file *files; /* in the order of their paths */
    size_t count;
    struct files_walk walk;
    struct index_cache *cache;
};

#define AUTO_INDEX CLEANUP(index_free) struct index

/* Parses what the cache lacks, on all cores, with remarks on its progress if that takes long. */
void index_build(const char *root, const struct index_settings *settings, struct index *out);
void index_free(struct index *index);
