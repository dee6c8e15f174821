#include "agent/retrieval/vectors.h"

#include "common/base/fd.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Vectors of code that is gone are never removed one by one. */
enum { FILE_MAX = 1 << 30 };

/* Batches and hardware move a model's values a little; another model shares next to nothing. */
static const float same_model = 0.98F;

void retrieval_vector_add(struct buf *out, uint64_t key, const float *values, size_t dimension)
{
    size_t size = retrieval_vector_size(dimension);
    AUTO_FREE struct retrieval_vector *vector = xcalloc(1, size);
    float largest = 0, squares = 0;
    for (size_t i = 0; i < dimension; i++)
        largest = fmaxf(largest, fabsf(values[i]));
    for (size_t i = 0; i < dimension && largest > 0; i++) {
        vector->values[i] = (int8_t)lroundf(values[i] / largest * INT8_MAX);
        squares += (float)(vector->values[i] * vector->values[i]);
    }
    vector->key = key;
    vector->scale = squares > 0 ? 1 / sqrtf(squares) : 0;
    vector->dimension = (uint32_t)dimension;
    buf_add(out, vector, size);
}

/* A write that was cut short leaves part of a vector, which the next one overwrites. */
static int write_after_last(int fd, size_t size, const void *bytes, size_t len, bool only_first)
{
    struct stat st;
    if (flock(fd, LOCK_EX) < 0 || fstat(fd, &st) < 0)
        return -1;
    off_t end = st.st_size - st.st_size % (off_t)size;
    int result = only_first && st.st_size       ? 0
                 : lseek(fd, end, SEEK_SET) < 0 ? -1
                                                : fd_write_all(fd, bytes, len);
    flock(fd, LOCK_UN);
    return result;
}

int retrieval_vectors_open(const char *path, const struct retrieval_vector *probe,
                           struct error *err)
{
    size_t size = retrieval_vector_size(probe->dimension);
    struct stat st;
    if (stat(path, &st) == 0 && st.st_size > FILE_MAX)
        unlink(path);
    AUTO_FD fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || write_after_last(fd, size, probe, size, true) < 0)
        return error_sys(err, "cannot write %s", path);
    AUTO_FREE struct retrieval_vector *stored = xcalloc(1, size);
    if (pread(fd, stored, size, 0) == (ssize_t)size && stored->dimension == probe->dimension &&
        retrieval_similarity(probe, stored) >= same_model)
        return fd_take(&fd);
    unlink(path);
    return error_set(err, "the embedding model has changed, so its vectors were dropped");
}

int retrieval_vectors_append(int fd, size_t dimension, const struct buf *vectors, struct error *err)
{
    if (write_after_last(fd, retrieval_vector_size(dimension), vectors->data, vectors->len, false) <
        0)
        return error_sys(err, "cannot store vectors");
    return 0;
}
