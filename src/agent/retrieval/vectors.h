/* The cache of one model's vectors for a workspace; common/wire/retrieval.h has its form. Only the
 * host writes it, and it computes each key from the text that it has sent. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"
#include "common/wire/retrieval.h"

/* Adds a struct retrieval_vector. */
void retrieval_vector_add(struct buf *out, uint64_t key, const float *values, size_t dimension);

/* Opens the file for retrieval_vectors_append(), starting it with `probe` if it is new. If it was
 * made by another model, it is deleted, and that is an error. */
int retrieval_vectors_open(const char *path, const struct retrieval_vector *probe,
                           struct error *err);
int retrieval_vectors_append(int fd, size_t dimension, const struct buf *vectors,
                             struct error *err);
