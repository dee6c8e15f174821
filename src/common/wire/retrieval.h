/* What cordon and the map in a jail agree on. A jail that runs a model's commands only reads the
 * caches, so the map asks the host for what they lack. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* With this status, cordon-tool prints a JSON object in place of its answer:
 *   {"index": true}                    with --ask-index: many files have no record in the cache
 *   {"texts": [...], "candidates": N,  with --ask-texts: the best of M texts that have no vector,
 *    "missing": M}                     of which the first N are candidates for this query */
enum { RETRIEVAL_ASKS = 75, RETRIEVAL_TEXT_MAX = 400, RETRIEVAL_TEXTS_MAX = 2000 };

/* A file of vectors is a row of these, all of one length. The first is the vector of a fixed text,
 * by which the host knows the model. */
struct retrieval_vector {
    uint64_t key; /* hash_bytes() of the text */
    float scale;  /* gives the values a length of 1 */
    uint32_t dimension;
    int8_t values[]; /* with zeros up to a multiple of RETRIEVAL_LANES */
};

enum { RETRIEVAL_LANES = 16, RETRIEVAL_DIMENSION_MAX = 8192 };

static inline size_t retrieval_vector_size(size_t dimension)
{
    return sizeof(struct retrieval_vector) +
           (dimension + RETRIEVAL_LANES - 1) / RETRIEVAL_LANES * RETRIEVAL_LANES;
}

/* The cosine of two vectors of one dimension. The inner loop is one that compilers vectorise. */
static inline float retrieval_similarity(const struct retrieval_vector *a,
                                         const struct retrieval_vector *b)
{
    int32_t sum = 0;
    for (const int8_t *x = a->values, *y = b->values; x < a->values + a->dimension;
         x += RETRIEVAL_LANES, y += RETRIEVAL_LANES)
        for (int i = 0; i < RETRIEVAL_LANES; i++)
            sum += x[i] * y[i];
    return (float)sum * a->scale * b->scale;
}
