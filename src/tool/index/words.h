/* Splitting code and prose alike into words, and words into the terms that ranking compares. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct index_word {
    const char *text;
    size_t len;
};

enum { INDEX_TERMS_MAX = 9 };

bool index_is_word_byte(char byte);
bool index_has_small_letter(struct index_word word);
/* Finds the next identifier from `*at`, and moves past it. */
bool index_next_word(const char **at, const char *end, struct index_word *out);

/* The hash of a name as it is spelt. */
uint32_t index_name_hash(const char *text, size_t len);
uint32_t index_combine_hashes(uint32_t first, uint32_t second);

/* Gives the stem of each part of a word such as "parseHTTPDates" or "parse_dates", and last, if
 * there are several parts, one term for the whole. Returns how many. */
size_t index_terms(struct index_word word, uint32_t terms[INDEX_TERMS_MAX]);
