/* A blob as a tar archive. One thread decompresses it and another takes its digest, while the
 * caller writes the files. */
#pragma once

#include "common/base/error.h"

#include <archive.h>

struct stream;

/* The digests are of the blob and of the archive in it; "" stands for any. They and `fd` are
 * borrowed. An archive of more than `max` bytes is an error with code EFBIG. */
int stream_open(int fd, const char *blob_digest, const char *tar_digest, uint64_t max,
                struct stream **out, struct error *err);
/* libarchive's read callback. */
la_ssize_t stream_read(struct archive *tar, void *stream, const void **bytes);
/* Reads the rest, checks the digests and frees the stream. Its error comes before any that the
 * caller had, which damage would explain. */
int stream_close(struct stream *stream, struct error *err);
