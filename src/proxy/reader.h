/* Bounds-checked reading of big-endian binary messages. Reading past the end gives zeros and sets
 * `failed`, so that a parser checks once, when it is done. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct net_reader {
    const char *bytes;
    size_t len;
    bool failed;
};

static inline struct net_reader net_read_bytes(struct net_reader *reader, size_t len)
{
    if (reader->failed || len > reader->len) {
        *reader = (struct net_reader){"", 0, true};
        return *reader;
    }
    struct net_reader part = {reader->bytes, len, false};
    reader->bytes += len;
    reader->len -= len;
    return part;
}

static inline size_t net_read_number(struct net_reader *reader, size_t width)
{
    struct net_reader part = net_read_bytes(reader, width);
    size_t value = 0;
    for (size_t i = 0; i < part.len; i++)
        value = value << 8 | (unsigned char)part.bytes[i];
    return value;
}

/* A length of `width` bytes, and then that many bytes. */
static inline struct net_reader net_read_sized(struct net_reader *reader, size_t width)
{
    return net_read_bytes(reader, net_read_number(reader, width));
}
