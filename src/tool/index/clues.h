/* What a query says about where to look: its terms, names, phrases and paths. */
#pragma once

#include "common/base/buf.h"
#include "tool/index/tally.h"
#include "tool/index/words.h"

/* What follows is ignored. */
enum { INDEX_QUERY_MAX = 256 << 10, INDEX_PATH_PARTS_MAX = 12 };

struct index_clue {
    uint32_t count;
    bool in_title; /* the query's first line */
    bool as_code;  /* quoted, called, dotted, or spelt as no word of prose is */
};

struct index_clue_set {
    struct index_tally numbers; /* from a hash to 1 + its index in `items` */
    struct index_clue *items;
    size_t count;
};

/* "lib/a/b.py", "a.b.c" or "a::b", as the hashes of its last parts. */
struct index_path_clue {
    uint32_t parts[INDEX_PATH_PARTS_MAX];
    size_t count;
    bool is_frame; /* a line number follows */
};

struct index_clues {
    struct index_clue_set terms, names, phrases;
    struct index_path_clue *paths; /* in the order of the query */
    size_t path_count;
};

#define AUTO_CLUES CLEANUP(index_clues_free) struct index_clues

/* `stop_words` is text whose words say nothing about code. */
void index_clues_parse(const struct buf *query, const struct buf *stop_words,
                       struct index_clues *out);
void index_clues_free(struct index_clues *clues);

/* NULL if the query lacks it. */
static inline const struct index_clue *index_clue_find(const struct index_clue_set *set,
                                                       uint32_t hash)
{
    uint32_t number = index_tally_get(&set->numbers, hash);
    return number ? &set->items[number - 1] : NULL;
}

/* A phrase is three words in a row. This takes the next word and returns the latest phrase. */
uint32_t index_next_phrase(uint32_t earlier[2], struct index_word word);
/* Splits a path as the query's are split. */
void index_split_path(const char *text, size_t len, struct index_path_clue *out);
