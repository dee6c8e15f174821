#include "tool/files/reader.h"

#include "common/base/fd.h"
#include "tool/files/document.h"

#include <fcntl.h>
#include <string.h>

enum { BLOCK = 128 << 10 };

static void finish(struct files_reader *reader)
{
    if (reader->open)
        fd_close(&reader->fd);
    reader->open = false;
}

static int fill(struct files_reader *reader)
{
    ssize_t got = fd_read_some(reader->fd, &reader->buffer, BLOCK);
    if (got <= 0)
        finish(reader);
    return got < 0 ? -1 : 0;
}

int files_reader_open(struct files_reader *reader, const char *path)
{
    struct buf *buffer = &reader->buffer;
    finish(reader);
    buf_truncate(buffer, 0);
    reader->handed_out = 0;
    reader->fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    reader->open = reader->fd >= 0;
    if (!reader->open || fill(reader) < 0)
        return -1;
    /* UTF-16 is decoded in one piece. */
    bool wide = (unsigned char)*buf_str(buffer) >= 0xfe;
    while (wide && reader->open && buffer->len <= FILES_DOCUMENT_MAX)
        if (fill(reader) < 0)
            return -1;
    if (!wide || !reader->open)
        files_decode(buffer);
    reader->binary = files_is_binary(buffer->data, buffer->len);
    return 0;
}

int files_reader_next(struct files_reader *reader, const char **block, size_t *len)
{
    struct buf *buffer = &reader->buffer;
    buf_consume(buffer, reader->handed_out);
    const char *newline = NULL;
    for (size_t searched = 0; reader->open;) {
        newline = memrchr(buffer->data + searched, '\n', buffer->len - searched);
        if (newline)
            break;
        if (buffer->len > FILES_LINE_MAX)
            buf_truncate(buffer, FILES_LINE_MAX);
        searched = buffer->len;
        if (fill(reader) < 0)
            return -1;
    }
    *block = buffer->data;
    *len = reader->handed_out = newline ? (size_t)(newline + 1 - buffer->data) : buffer->len;
    return *len > 0;
}

void files_reader_free(struct files_reader *reader)
{
    finish(reader);
    buf_free(&reader->buffer);
}
