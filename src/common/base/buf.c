#include "common/base/buf.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

char *buf_reserve(struct buf *buf, size_t len)
{
    if (len >= buf->cap - buf->len) {
        size_t need = len < SIZE_MAX / 2 ? buf->len + len + 1 : SIZE_MAX;
        size_t doubled = buf->cap ? buf->cap * 2 : 64;
        buf->cap = need > doubled ? need : doubled;
        buf->data = xreallocarray(buf->data, buf->cap, 1);
        buf->data[buf->len] = '\0';
    }
    return buf->data + buf->len;
}

void buf_advance(struct buf *buf, size_t len)
{
    buf->len += len;
    buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *bytes, size_t len)
{
    char *room = buf_reserve(buf, len);
    if (len)
        memcpy(room, bytes, len);
    buf_advance(buf, len);
}

void buf_add_str(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char byte)
{
    *buf_reserve(buf, 1) = byte;
    buf_advance(buf, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    buf_add_str(buf, text);
}

void buf_truncate(struct buf *buf, size_t len)
{
    if (len < buf->len) {
        buf->len = len;
        buf->data[len] = '\0';
    }
}

void buf_consume(struct buf *buf, size_t len)
{
    size_t rest = len < buf->len ? buf->len - len : 0;
    if (rest)
        memmove(buf->data, buf->data + len, rest);
    buf_truncate(buf, rest);
}

const char *buf_str(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    char *data = buf->data ? buf->data : xstrdup("");
    *buf = (struct buf){0};
    return data;
}

bool buf_equal(const struct buf *a, const struct buf *b)
{
    return a->len == b->len && memcmp(buf_str(a), buf_str(b), a->len) == 0;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
