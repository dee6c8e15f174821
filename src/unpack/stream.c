#include "unpack/stream.h"

#include "common/base/fd.h"
#include "common/base/text.h"
#include "common/digest/digest.h"

#include <pthread.h>

enum { BLOCKS = 16, BLOCK_BYTES = 256 << 10 };

struct stream {
    int fd;
    const char *blob_digest, *tar_digest;
    uint64_t room;
    struct digest blob, tar;
    struct archive *filter;
    struct error failure;
    pthread_t decompressor, hasher;

    pthread_mutex_t turn;
    pthread_cond_t moved;
    /* Counts of blocks. One is filled again when it has been both hashed and used. */
    size_t filled, hashed, used;
    bool is_lent; /* the caller still has the next block to be used */
    bool has_ended;
    size_t lengths[BLOCKS];
    char blocks[BLOCKS][BLOCK_BYTES];
    char input[BLOCK_BYTES];
};

static void advance(struct stream *stream, size_t *count)
{
    pthread_mutex_lock(&stream->turn);
    ++*count;
    pthread_cond_broadcast(&stream->moved);
    pthread_mutex_unlock(&stream->turn);
}

/* Returns false if the stream ends before this block. */
static bool await_block(struct stream *stream, size_t number)
{
    pthread_mutex_lock(&stream->turn);
    while (number == stream->filled && !stream->has_ended)
        pthread_cond_wait(&stream->moved, &stream->turn);
    bool exists = number < stream->filled;
    pthread_mutex_unlock(&stream->turn);
    return exists;
}

static void await_room(struct stream *stream)
{
    pthread_mutex_lock(&stream->turn);
    while (stream->filled - stream->used == BLOCKS || stream->filled - stream->hashed == BLOCKS)
        pthread_cond_wait(&stream->moved, &stream->turn);
    pthread_mutex_unlock(&stream->turn);
}

static la_ssize_t read_blob(struct archive *filter, void *context, const void **bytes)
{
    struct stream *stream = context;
    ssize_t len = TEMP_FAILURE_RETRY(read(stream->fd, stream->input, BLOCK_BYTES));
    if (len < 0)
        archive_set_error(filter, errno, "%s", strerror(errno));
    else if (*stream->blob_digest)
        digest_add(&stream->blob, stream->input, (size_t)len);
    *bytes = stream->input;
    return len;
}

static int fill_blocks(struct stream *stream, struct error *err)
{
    struct archive_entry *entry = NULL;
    int status = archive_read_open(stream->filter, stream, NULL, read_blob, NULL)
                     ?: archive_read_next_header(stream->filter, &entry);
    while (status == ARCHIVE_OK) {
        size_t place = stream->filled % BLOCKS;
        await_room(stream);
        la_ssize_t len = archive_read_data(stream->filter, stream->blocks[place], BLOCK_BYTES);
        if (len <= 0) {
            status = len ? ARCHIVE_FATAL : ARCHIVE_EOF;
        } else if ((uint64_t)len > stream->room) {
            return error_code(err, EFBIG, "it is too large");
        } else {
            stream->room -= (uint64_t)len;
            stream->lengths[place] = (size_t)len;
            advance(stream, &stream->filled);
        }
    }
    if (status == ARCHIVE_EOF)
        return 0;
    return error_set(err, "it is damaged: %s",
                     archive_error_string(stream->filter) ?: "it cannot be decompressed");
}

static void *decompress(void *context)
{
    struct stream *stream = context;
    fill_blocks(stream, &stream->failure);
    const void *rest = NULL;
    if (*stream->blob_digest && stream->failure.code != EFBIG) {
        while (read_blob(stream->filter, stream, &rest) > 0)
            continue;
        digest_check(&stream->blob, stream->blob_digest, &stream->failure);
    }
    pthread_mutex_lock(&stream->turn);
    stream->has_ended = true;
    pthread_cond_broadcast(&stream->moved);
    pthread_mutex_unlock(&stream->turn);
    return NULL;
}

static void *hash(void *context)
{
    struct stream *stream = context;
    while (await_block(stream, stream->hashed)) {
        size_t place = stream->hashed % BLOCKS;
        if (*stream->tar_digest)
            digest_add(&stream->tar, stream->blocks[place], stream->lengths[place]);
        advance(stream, &stream->hashed);
    }
    return NULL;
}

int stream_open(int fd, const char *blob_digest, const char *tar_digest, uint64_t max,
                struct stream **out, struct error *err)
{
    struct stream *stream = *out = xcalloc(1, sizeof(*stream));
    stream->fd = fd;
    /* A blob that is not compressed has the archive's digest. */
    stream->blob_digest = streq(blob_digest, tar_digest) ? "" : blob_digest;
    stream->tar_digest = tar_digest;
    stream->room = max;
    stream->blob = digest_begin(blob_digest);
    stream->tar = digest_begin(tar_digest);
    if (!(stream->filter = archive_read_new()))
        alloc_exhausted();
    archive_read_support_filter_gzip(stream->filter);
    archive_read_support_filter_zstd(stream->filter);
    archive_read_support_format_raw(stream->filter);
    archive_read_support_format_empty(stream->filter);
    pthread_mutex_init(&stream->turn, NULL);
    pthread_cond_init(&stream->moved, NULL);
    errno = pthread_create(&stream->decompressor, NULL, decompress, stream)
                ?: pthread_create(&stream->hasher, NULL, hash, stream);
    return errno ? error_sys(err, "cannot start a thread") : 0;
}

la_ssize_t stream_read(struct archive *tar, void *context, const void **bytes)
{
    (void)tar;
    struct stream *stream = context;
    if (stream->is_lent)
        advance(stream, &stream->used);
    stream->is_lent = await_block(stream, stream->used);
    *bytes = stream->blocks[stream->used % BLOCKS];
    return stream->is_lent ? (la_ssize_t)stream->lengths[stream->used % BLOCKS] : 0;
}

int stream_close(struct stream *stream, struct error *err)
{
    const void *rest = NULL;
    while (stream_read(NULL, stream, &rest) > 0)
        continue;
    pthread_join(stream->decompressor, NULL);
    pthread_join(stream->hasher, NULL);
    int result = stream->failure.message ? error_move(err, &stream->failure)
                 : *stream->tar_digest   ? digest_check(&stream->tar, stream->tar_digest, err)
                                         : 0;
    archive_read_free(stream->filter);
    digest_free(&stream->blob);
    digest_free(&stream->tar);
    free(stream);
    return result;
}
