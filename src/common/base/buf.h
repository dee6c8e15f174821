/* The growable byte buffer. It starts as {0}, may hold NUL bytes, and once `data` is allocated
 * there is always a NUL after the last byte. */
#pragma once

#include "common/base/alloc.h"

struct buf {
    char *data;
    size_t len;
    size_t cap;
};

#define AUTO_BUF CLEANUP(buf_free) struct buf

void buf_add(struct buf *buf, const void *bytes, size_t len);
void buf_add_str(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char byte);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

/* Returns room for `len` more bytes; buf_advance() then counts those that were written. */
char *buf_reserve(struct buf *buf, size_t len);
void buf_advance(struct buf *buf, size_t len);

/* Keeps the first `len` bytes. */
void buf_truncate(struct buf *buf, size_t len);
/* Drops the first `len` bytes. */
void buf_consume(struct buf *buf, size_t len);

/* The content as a string, never NULL. */
const char *buf_str(const struct buf *buf);
/* Gives the content, never NULL, to the caller and leaves the buffer empty. */
char *buf_take(struct buf *buf);
bool buf_equal(const struct buf *a, const struct buf *b);
void buf_free(struct buf *buf);
